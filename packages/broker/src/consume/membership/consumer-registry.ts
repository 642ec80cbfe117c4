import { type ConsumerHello, describeFilter, type SubscriptionOptions } from "@ordomq/protocol";
import { clipped } from "../../state/result.js";

/** A consumer's stream, from its hello on. */
export interface MemberConnection {
  readonly hello: ConsumerHello;
  lastHeardAtMs: number;
}

type Claim = Pick<ConsumerHello, "topic" | "options" | "instance" | "queueIds">;

const ORDERINGS = { concurrent: "concurrent", by_queue: "orderly", by_key: "orderly by key" } as const;
const SHARINGS = { balanced: "clustering", assigned: "assigned queues", broadcast: "broadcasting" } as const;

/** The connected consumers of each group. */
export class ConsumerRegistry {
  readonly #byGroup = new Map<string, Set<MemberConnection>>();

  of(group: string): MemberConnection[] {
    return [...(this.#byGroup.get(group) ?? [])];
  }

  add(connection: MemberConnection): void {
    const { group } = connection.hello;
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(connection));
  }

  remove(connection: MemberConnection): void {
    const connections = this.#byGroup.get(connection.hello.group);
    connections?.delete(connection);
    if (connections?.size === 0) this.#byGroup.delete(connection.hello.group);
  }
}

/**
 * Why the newcomer cannot be in one group with the member, or null if it can.
 * With two filters, each would acknowledge what only the other wants, and the group would lose those messages.
 */
export function conflictOf(newcomer: Claim, member: Claim): string | null {
  const [mode, theirMode] = [modeOf(newcomer.options), modeOf(member.options)];
  const sameTopic = newcomer.topic === member.topic;
  // Either ordered mode keeps each key's order, which is all that a consumer that chose none is promised.
  const bothKeepKeyOrder = [newcomer, member].every(
    ({ options }) => options?.defaultOrdering && options.ordering !== "concurrent",
  );
  if (sameTopic && !bothKeepKeyOrder ? mode !== theirMode : newcomer.options?.sharing !== member.options?.sharing)
    return `its members are (${theirMode}), and this consumer is (${mode})`;
  if (!sameTopic) return null;
  if (newcomer.options?.sharing === "broadcast") {
    return newcomer.instance === member.instance ? `instance ${member.instance} is running already` : null;
  }
  const [filter, theirFilter] = [describeFilter(newcomer.options?.filter), describeFilter(member.options?.filter)];
  if (filter !== theirFilter)
    return `its members read ${member.topic} with ${clipped(theirFilter)}, and this consumer has ${clipped(filter)}`;
  const theirs = new Set(member.queueIds);
  const taken = newcomer.queueIds.find((queueId) => theirs.has(queueId));
  return taken === undefined ? null : `queue ${taken} of ${member.topic} is assigned to another member`;
}

function modeOf(options: SubscriptionOptions | undefined): string {
  return `${ORDERINGS[options?.ordering ?? "concurrent"]}, ${SHARINGS[options?.sharing ?? "balanced"]}`;
}
