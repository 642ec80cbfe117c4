import type { MemberSpec } from "./group-member.js";

/** A member's entry in the registry. It exists from before the member has subscribed until it leaves or disconnects. */
export interface MemberConnection {
  readonly spec: MemberSpec;
  lastHeardAtMs: number;
}

/** Lists the members of each consumer group that are connected to this leader. */
export class ConsumerRegistry {
  readonly #byGroup = new Map<string, Set<MemberConnection>>();

  of(group: string): MemberConnection[] {
    return [...(this.#byGroup.get(group) ?? [])];
  }

  sizeOf(group: string): number {
    return this.#byGroup.get(group)?.size ?? 0;
  }

  add(connection: MemberConnection): void {
    const { group } = connection.spec;
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(connection));
  }

  remove(connection: MemberConnection): void {
    const { group } = connection.spec;
    const connections = this.#byGroup.get(group);
    connections?.delete(connection);
    if (connections?.size === 0) this.#byGroup.delete(group);
  }
}
