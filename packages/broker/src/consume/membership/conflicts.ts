/** Decides whether two consumers can be members of one consumer group, and says why not. */
import { describeFilter, OrdoError, type SubscriptionOptions } from "@ordomq/protocol";
import { clipped } from "../../state/result.js";
import type { MemberSpec } from "./group-member.js";

/** `options` is undefined for a subscription that only `awaitTopic` has recorded, with no member yet. */
type Candidate = Pick<MemberSpec, "topic" | "instance" | "queueIds"> & {
  readonly options: SubscriptionOptions | undefined;
};

const ORDERINGS = { concurrent: "concurrent", by_queue: "orderly", by_key: "orderly by key" } as const;
const SHARINGS = { balanced: "clustering", assigned: "assigned queues", broadcast: "broadcasting" } as const;

/** Why the newcomer cannot be in one consumer group with the member, or null if it can. */
export function conflictOf(newcomer: Candidate, member: Candidate): string | null {
  const [mode, theirMode] = [modeOf(newcomer.options), modeOf(member.options)];
  const sameTopic = newcomer.topic === member.topic;
  // Both ordered modes keep each key's order, which is all that a consumer that chose no ordering is promised.
  const bothKeepKeyOrder = [newcomer, member].every(
    ({ options }) => options?.defaultOrdering && options.ordering !== "concurrent",
  );
  if (sameTopic && !bothKeepKeyOrder ? mode !== theirMode : newcomer.options?.sharing !== member.options?.sharing)
    return `its members are (${theirMode}), and this consumer is (${mode})`;
  if (!sameTopic) return null;
  if (newcomer.options?.sharing === "broadcast") {
    return newcomer.instance === member.instance ? `instance ${member.instance} is running already` : null;
  }
  return filterConflictOf(newcomer, member) ?? queueConflictOf(newcomer, member);
}

/** With two filters, each member would acknowledge what only the other wants, and those messages would be lost. */
export function filterConflictOf(newcomer: Candidate, member: Pick<Candidate, "options">): string | null {
  const [filter, theirFilter] = [describeFilter(newcomer.options?.filter), describeFilter(member.options?.filter)];
  if (filter === theirFilter) return null;
  return `its members read ${newcomer.topic} with ${clipped(theirFilter)}, and this consumer has ${clipped(filter)}`;
}

export function groupConflict(group: string, conflict: string): OrdoError {
  return new OrdoError("GROUP_CONFLICT", `group ${group} refuses this consumer: ${conflict}`);
}

function queueConflictOf(newcomer: Candidate, member: Candidate): string | null {
  const theirs = new Set(member.queueIds);
  const taken = newcomer.queueIds.find((queueId) => theirs.has(queueId));
  return taken === undefined ? null : `queue ${taken} of ${member.topic} is assigned to another member`;
}

function modeOf(options: SubscriptionOptions | undefined): string {
  return `${ORDERINGS[options?.ordering ?? "concurrent"]}, ${SHARINGS[options?.sharing ?? "balanced"]}`;
}
