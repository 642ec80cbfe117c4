import { isDeepStrictEqual } from "node:util";
import { type ClientMember, type LeaveRequest, LIMITS } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientGroup } from "../../state/client-groups.js";
import type { Change } from "../../state/command.js";
import { errorOf, type Result } from "../../state/result.js";

/** A client sends heartbeats to every node. Of more connections than this, the least recent are forgotten. */
const MAX_CONNECTIONS = 2 * LIMITS.members;

/**
 * Logs the joins and leaves of client-assigned consumer groups. Renewals stay in memory, so a new leader gives every
 * member a whole timeout.
 */
export class Members {
  readonly #leader: LeaderContext;
  readonly #beganAtMs: number;
  /** For each member, when each of its connections last brought a heartbeat. */
  readonly #heard = new Map<string, Map<string, number>>();
  /** The members with a join or a leave that is proposed and not applied. Calls about them wait for it. */
  readonly #changing = new Set<string>();
  readonly #emptySinceMs = new WeakMap<ClientGroup, number>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.#beganAtMs = leader.context.clock.now();
  }

  async heartbeat(group: string, member: ClientMember, connectionId: string): Promise<void> {
    const { leadership, context } = this.#leader;
    const key = keyOf(group, member.clientId);
    while (this.#changing.has(key)) await leadership.proposalsApplied();
    const renew = (): void => {
      const connections = this.#heard.get(key) ?? new Map<string, number>();
      connections.delete(connectionId);
      this.#heard.set(key, connections.set(connectionId, context.clock.now()));
      const [oldest = ""] = connections.keys();
      if (connections.size > MAX_CONNECTIONS) connections.delete(oldest);
    };
    const known = leadership.state.clientGroups.get(group)?.members.get(member.clientId);
    if (known !== undefined) renew();
    if (isDeepStrictEqual(known, { ...member, address: known?.address })) return;
    const result = await this.#commit(key, { $case: "joinGroup", value: { group, member } }, renew);
    if (result.kind === "refused") throw errorOf(result);
  }

  async leave({ group, clientId, closedConnectionId }: Omit<LeaveRequest, "header">): Promise<void> {
    const { leadership } = this.#leader;
    const key = keyOf(group, clientId);
    while (this.#changing.has(key)) await leadership.proposalsApplied();
    if (leadership.state.clientGroups.get(group)?.members.has(clientId) !== true) return;
    if (closedConnectionId !== undefined) {
      const connections = this.#heard.get(key);
      connections?.delete(closedConnectionId);
      if ([...(connections?.values() ?? [])].some((atMs) => !this.#hasTimedOut(atMs))) return;
    }
    await this.#remove(group, clientId, false);
  }

  /** Removes the members that have gone silent, and in the end what is kept of a consumer group without members. */
  async expire(group: ClientGroup): Promise<void> {
    const { leadership, context } = this.#leader;
    const { name, members, retries } = group;
    if (members.size > 0 || retries.client.lockHolder !== "") this.#emptySinceMs.delete(group);
    else if (!this.#emptySinceMs.has(group)) this.#emptySinceMs.set(group, context.clock.now());
    const isUnused = (): boolean => leadership.state.subscriptions.ofGroup(name).every(({ clients }) => !clients);
    if (this.#hasTimedOut(this.#emptySinceMs.get(group) ?? Infinity) && isUnused()) {
      this.#emptySinceMs.delete(group);
      return leadership.commit({ $case: "forgetClients", value: name });
    }
    const silent = [...members.keys()].filter((clientId) => {
      const key = keyOf(name, clientId);
      const heardAtMs = Math.max(this.#beganAtMs, ...(this.#heard.get(key)?.values() ?? []));
      return !this.#changing.has(key) && this.#hasTimedOut(heardAtMs);
    });
    for (const consumer of silent) context.log.warn({ group: name, consumer }, "a consumer went silent and is removed");
    await Promise.all(silent.map((clientId) => this.#remove(name, clientId, true)));
  }

  #hasTimedOut(sinceMs: number): boolean {
    const { clock, config } = this.#leader.context;
    return clock.now() - sinceMs >= config.clientTimeoutMs;
  }

  #remove(group: string, clientId: string, timedOut: boolean): Promise<Result> {
    const key = keyOf(group, clientId);
    return this.#commit(key, { $case: "leaveGroup", value: { group, clientId, timedOut } }, () =>
      this.#heard.delete(key),
    );
  }

  #commit(key: string, change: Change, onDone: () => void): Promise<Result> {
    this.#changing.add(key);
    return this.#leader.leadership.commitThen(change, (result) => {
      this.#changing.delete(key);
      if (result.kind === "done") onDone();
      return result;
    });
  }
}

function keyOf(group: string, clientId: string): string {
  return `${group}/${clientId}`;
}
