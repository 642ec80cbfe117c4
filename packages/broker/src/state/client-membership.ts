import type { AssignToClients, JoinGroup, LeaveGroup, ResetProgress, Subscribe } from "@ordomq/protocol";
import type { ApplyContext } from "./apply-context.js";
import type { ClientState } from "./client-view.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import type { Subscription, SubscriptionName } from "./subscriptions.js";

export function ownedByOthers({ group, topic }: SubscriptionName): Refused {
  const problem = `consumer group ${group} reads topic ${topic} through the SDK or by POP`;
  return refused("GROUP_CONFLICT", `${problem}; clients that divide the queues themselves can go on once those stop`);
}

/**
 * Applies the commands that decide who consumes in a client-assigned consumer group: joins and leaves, the move of a
 * subscription to such clients and away from them, and the fences that follow a reset.
 */
export class ClientMembership {
  readonly #state: ClientState;

  constructor(state: ClientState) {
    this.#state = state;
  }

  join({ group, member }: JoinGroup, { observe }: ApplyContext): Result {
    if (member === undefined) return DONE;
    const isNew = this.#state.clientGroups.get(group)?.members.has(member.clientId) !== true;
    const result = this.#state.clientGroups.join(group, member);
    if (isNew && result.kind === "done") observe({ kind: "clientGroupChanged", group, part: "members" });
    return result;
  }

  leave({ group, clientId, timedOut }: LeaveGroup, { timeMs, observe }: ApplyContext): Result {
    const { clientGroups, subscriptions } = this.#state;
    clientGroups.leave(group, clientId);
    if (!timedOut && !clientGroups.hasClustering(group))
      for (const { queues } of subscriptions.ofGroup(group))
        for (const { client } of queues) client?.limitFence(timeMs);
    observe({ kind: "clientGroupChanged", group, part: "members" });
    return DONE;
  }

  /** Deletes the filters and the retry queue of a consumer group that has no member and no such subscription. */
  forget(group: string): Result {
    const { clientGroups, subscriptions } = this.#state;
    if (subscriptions.ofGroup(group).every(({ clients }) => clients === undefined)) clientGroups.delete(group);
    return DONE;
  }

  /** Applies any Subscribe command. It is refused while consumers of the other kind may have the topic's queues. */
  subscribe(command: Subscribe, entry: ApplyContext, logMs: number): Result {
    const { subscriptions, topics } = this.#state;
    const earlier = subscriptions.get(command);
    if (command.clients !== undefined) return this.#assignToClients(command, command.clients, entry, logMs);
    if (earlier?.clients !== undefined && command.options !== undefined) {
      const conflict = this.#conflictOf(earlier);
      if (conflict !== null)
        return refused("GROUP_CONFLICT", `group ${command.group} refuses this consumer: ${conflict}`);
      earlier.clients = undefined;
    }
    subscriptions.subscribe(command, topics.get(command.topic), logMs);
    return DONE;
  }

  /** Applies a reset, and fences the client-assigned queues that it moves. */
  reset(command: ResetProgress, { timeMs, observe }: ApplyContext): Result {
    const { subscriptions, topics, clientGroups } = this.#state;
    const { group, topic } = command;
    const queues = subscriptions.queues(command);
    const epochs = queues.map(({ epoch }) => epoch);
    const result = subscriptions.reset(command, topics.get(topic), topics.brokerName);
    const offsets = queues.flatMap(({ client, epoch, clientOffset: offset }, queueId) => {
      if (client === undefined || epoch === epochs[queueId]) return [];
      client.raiseFence(offset);
      if (!clientGroups.hasClustering(group)) client.limitFence(timeMs);
      return { queueId, offset };
    });
    if (offsets.length > 0) observe({ kind: "clientsReset", reset: { group, topic, offsets } });
    return result;
  }

  /** A restored store gives out offsets again that running clients have already passed. */
  fenceAfterRestore(): void {
    for (const { queues } of this.#state.subscriptions.all()) for (const queue of queues) queue.fenceClients();
    for (const { retries } of this.#state.clientGroups.all()) retries.client.raiseFence(retries.start);
  }

  #assignToClients(
    command: Subscribe,
    { push, unplaced }: AssignToClients,
    entry: ApplyContext,
    logMs: number,
  ): Result {
    const { subscriptions, topics, clientGroups } = this.#state;
    const earlier = subscriptions.get(command);
    if (earlier?.queues.some(({ owner }) => owner !== "") === true) return ownedByOthers(command);
    const before = earlier?.clients;
    const { ordering = "concurrent", defaultOrdering } = earlier?.options ?? command.options ?? {};
    const options = { ordering, defaultOrdering, sharing: "balanced", filter: command.options?.filter } as const;
    clientGroups.ensure(command.group);
    subscriptions.subscribe({ ...command, options }, topics.get(command.topic), logMs);
    // Failed messages are delivered from their own queue if the retry queue would break their order, or has no reader.
    const redelivers = before === undefined ? !push || ordering !== "concurrent" : before.push && !push;
    for (const [queueId, queue] of subscriptions.queues(command).entries()) {
      const forgot = redelivers && queue.forgetFailures();
      if (earlier === undefined && queue.client !== undefined) queue.client.unplaced = unplaced.includes(queueId);
      if (!forgot && (before !== undefined || earlier?.options === undefined)) continue;
      queue.fenceClients();
      if (!clientGroups.hasClustering(command.group)) queue.client?.limitFence(entry.timeMs);
    }
    entry.observe({ kind: "retryScheduled", group: command.group, dueAtMs: 0 });
    return DONE;
  }

  #conflictOf({ group, topic, queues }: Subscription): string | null {
    if (this.#state.clientGroups.consumes(group, topic))
      return `it has members that divide the queues of ${topic} themselves, such as RocketMQ's classic clients`;
    const locked = queues.findIndex(({ client }) => client !== undefined && client.lockHolder !== "");
    return locked < 0 ? null : `an orderly client's lock on queue ${locked} of ${topic} has yet to run out`;
  }
}
