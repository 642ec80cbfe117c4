/** Lets an administrator change a consumer group's settings, reset its offsets, or delete it. */
import {
  checkName,
  OrdoError,
  type QueueOffset,
  type RemoveGroupReply,
  type RemoveGroupRequest,
  type ResetQueue,
  type ResetReply,
  type ResetRequest,
  type UpdateGroupReply,
  type UpdateGroupRequest,
} from "@ordomq/protocol";
import { checkCapacity } from "../../leader/capacity.js";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { GENERATIONS_FORMAT } from "../../state/generations.js";
import { errorOf, type Refused } from "../../state/result.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

const MAX_GROUPS = 100_000;
/** If a reset never reaches the other broker groups, delivery waits for it no longer than this. */
const MAX_SHARED_MS = 600_000;

export async function updateGroup(
  { leadership }: LeaderContext,
  coordinator: GroupCoordinator,
  { settings }: Omit<UpdateGroupRequest, "header">,
): Promise<UpdateGroupReply> {
  checkName("group", settings?.group);
  const { groups } = leadership.state;
  if (groups.get(settings.group) === undefined) checkCapacity("consumer groups with settings", groups.size, MAX_GROUPS);
  await leadership.commitThen({ $case: "updateGroup", value: settings }, () =>
    coordinator.refreshGroup(settings.group),
  );
  return { settings: groups.get(settings.group)?.settings };
}

/** Refuses to delete the offsets of a live member, which would subscribe again at once and start over. */
export async function removeGroup(
  { leadership }: LeaderContext,
  coordinator: GroupCoordinator,
  logFormat: LogFormatGate,
  { deletion, dryRun }: Omit<RemoveGroupRequest, "header">,
): Promise<RemoveGroupReply> {
  checkName("group", deletion?.group);
  const { group, topic, progress } = deletion;
  const isSelected = (each: { topic: string }): boolean => topic === "" || topic === each.topic;
  const subscriptions = leadership.state.subscriptions.ofGroup(group).filter(isSelected);
  const assigned = subscriptions.some((each) => coordinator.find(each)?.idle === false);
  if (progress && (assigned || coordinator.connections(group).some(isSelected))) {
    throw new OrdoError("GROUP_CONFLICT", `group ${group} has live consumers; stop them before deleting its progress`);
  }
  const known = subscriptions.length > 0 || (topic === "" && leadership.state.groups.get(group) !== undefined);
  if (!known || dryRun) return { known };
  await logFormat.require("deleteGroup");
  await leadership.commitThen({ $case: "deleteGroup", value: deletion }, () => coordinator.refreshGroup(group));
  return { known };
}

/**
 * Resets committed offsets, all in one entry for each subscription. The reply has no queues if the consumer group has
 * not consumed the topic here.
 */
export async function reset(
  { leadership, reader }: LeaderContext,
  coordinator: GroupCoordinator,
  request: Omit<ResetRequest, "header">,
  rewindOnly: boolean,
): Promise<ResetReply> {
  const { group, topic, instance, to, consumerId, requestId, sharedForMs } = request;
  checkName("request id", requestId);
  if (consumerId !== "") checkName("consumer id", consumerId);
  const { subscriptions, topics } = leadership.state;
  const names = subscriptions
    .ofGroup(group)
    .filter((each) => each.topic === topic && each.instance === (instance ?? each.instance) && each.queues.length > 0);
  if (names.length === 0) return { queues: [] };
  const offsets: QueueOffset[] = [];
  for (const queueId of request.queueId === undefined ? topics.endsOf(topic).keys() : [request.queueId]) {
    offsets.push({ queueId, offset: await reader.offsetOf(reader.queue(topic, queueId), to) });
  }
  const isShared = sharedForMs !== undefined && leadership.state.format >= GENERATIONS_FORMAT;
  const sharedUntilMs = isShared ? Math.ceil(leadership.wallMs) + Math.min(sharedForMs, MAX_SHARED_MS) : undefined;
  const wasResized = (topics.get(topic)?.versions.length ?? 0) > 1;
  const commit = (name: SubscriptionName): Promise<ResetQueue[] | Refused> => {
    // Consuming only moves progress forward, so a queue that is past the target now is still past it when it is reset.
    // After a resize, one that is just at the target is reset too, since what it has in flight must follow the replay.
    const isPast = ({ queueId, offset }: QueueOffset): boolean =>
      offset < (subscriptions.queues(name)[queueId]?.committedOffset ?? 0) + Number(wasResized);
    const moved = new Set(rewindOnly ? offsets.filter(isPast) : offsets);
    const value = { group, topic, instance: name.instance, offsets: [...moved], consumerId, requestId, sharedUntilMs };
    return leadership.commitThen({ $case: "resetProgress", value }, (result) => {
      if (result.kind === "refused") return result;
      coordinator.find(name)?.rebalance();
      const queues = subscriptions.queues(name);
      // A repeated request changes nothing, and a queue's end may have moved meanwhile. So report the logged offsets.
      return offsets.map((target) => {
        const { queueId } = target;
        const { resetOffset = 0, committedOffset = 0, resetEpoch: epoch = 0 } = queues[queueId] ?? {};
        return { queueId, offset: moved.has(target) ? resetOffset : committedOffset, instance: name.instance, epoch };
      });
    });
  };
  const results = await Promise.all(names.map(commit));
  return {
    queues: results.flatMap((result) => {
      if ("kind" in result) throw errorOf(result);
      return result;
    }),
  };
}
