/** Works out from the replicated state what a pull may read, or why it reads nothing. */
import { type ClientRef, type Filter, OrdoError, PERM, type PullOutcome, type PullRequest } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { filterOf } from "../../state/client-groups.js";
import { type ClientView, RETRY_QUEUE, viewOf } from "../../state/client-view.js";
import { currentGeneration } from "../../state/generations.js";
import { keysWithin, type QueueConsumeState } from "../../state/queue-consume-state.js";
import type { StateMachine } from "../../state/state-machine.js";

export interface Pull extends Omit<PullRequest, "header" | "client"> {
  readonly client: ClientRef;
}

/** The queue that a pull names, at one moment. */
export interface PullTarget {
  /** A broadcasting member has none, and neither has a tool that only looks. */
  readonly view: ClientView | undefined;
  readonly start: number;
  readonly end: number;
  /** Where a client goes whose offset is not valid. It skips no message that the consumer group has yet to handle. */
  readonly restart: number;
}

/** Until a connection's first heartbeat, its client is taken to be like the last one to join. */
export function isBroadcasting({ clientGroups }: StateMachine, { group, client }: Pull): boolean {
  const known = clientGroups.get(group);
  return known?.members.get(client.clientId)?.broadcasting ?? known?.broadcasting ?? false;
}

/** Throws if the queue does not exist, or may not be read. */
export function targetOf({ leadership: { state }, reader, context }: LeaderContext, pull: Pull): PullTarget {
  const { group, topic, queueId, offset = Infinity } = pull;
  if (state.groups.get(group)?.settings.enabled === false)
    throw new OrdoError("PERMISSION_DENIED", `consumer group ${group} is disabled`);
  const hosted = state.topics.get(topic);
  if (((hosted?.topic?.perm ?? PERM.read) & context.config.permission & PERM.read) === 0)
    throw new OrdoError("PERMISSION_DENIED", `${context.config.brokerName} does not allow this queue to be read`);
  if (topic !== RETRY_QUEUE) reader.queue(topic, queueId);
  const view = topic !== RETRY_QUEUE && isBroadcasting(state, pull) ? undefined : viewOf(state, pull);
  if (view !== undefined) return { view, start: view.start, end: view.end, restart: view.offset };
  const [start, end] = [hosted?.queueStarts[queueId] ?? 0, hosted?.queueEnds[queueId] ?? 0];
  // An offset beyond the end is from before a restore or from a deleted topic, and the last generation is new to it.
  const newFrom = hosted !== undefined && offset > end ? (currentGeneration(hosted).offsets[queueId] ?? 0) : 0;
  return { view, start, end, restart: Math.max(start, newFrom) };
}

/** A member's own filter comes before the newest, so that members with different filters each get what they asked for. */
export function filterFor({ clientGroups }: StateMachine, pull: Pull): Filter | PullOutcome {
  const { group, topic, filter, filterVersion, client } = pull;
  if (filter !== undefined) return filter;
  const known = clientGroups.get(group);
  const member = known?.members.get(client.clientId);
  const newest = known?.filters.get(topic);
  const ofVersion = (): typeof newest =>
    clientGroups
      .membersOf(group)
      .flatMap((each) => filterOf(each, topic) ?? [])
      .find(({ version }) => version === filterVersion);
  const chosen =
    (member && filterOf(member, topic)) ?? (newest?.version === filterVersion ? newest : ofVersion()) ?? newest;
  if (chosen === undefined) return "filter_unknown";
  return chosen.version < filterVersion ? "filter_outdated" : (chosen.filter ?? { tags: "", sql: "" });
}

/**
 * The next run of offsets from `offset` on, and before `end`, that are to be delivered. Beyond the consumer group's
 * offset, it leaves out what another kind of consumer has acknowledged, and what will come through the retry queue.
 */
export function nextRun(
  queue: QueueConsumeState | undefined,
  offset: number,
  end: number,
): { from: number; to: number } {
  if (queue === undefined || offset < queue.clientOffset) return { from: offset, to: end };
  const from = queue.firstUntriedFrom(offset);
  const acked = queue.acked.end > from ? (queue.acked.bounds.find((bound) => bound > from) ?? end) : end;
  const to = keysWithin(queue.pending, from, Math.min(end, acked)).reduce(
    (a, b) => Math.min(a, b),
    Math.min(end, acked),
  );
  return { from, to };
}
