import {
  checkName,
  type QueueOffset,
  type ResetQueue,
  type ResetReply,
  type ResetRequest,
  type UpdateGroupReply,
  type UpdateGroupRequest,
} from "@ordomq/protocol";
import { checkCapacity } from "../leader/checks.js";
import type { Office } from "../leader/office.js";
import { errorOf, type Refused } from "../state/result.js";
import type { SubscriptionName } from "../state/subscriptions.js";

const MAX_GROUPS = 100_000;

export async function updateGroup(
  { tenure }: Office,
  { group, maxRetries }: UpdateGroupRequest,
): Promise<UpdateGroupReply> {
  checkName("group", group);
  const { groups } = tenure.state;
  if (groups.get(group) === undefined) checkCapacity("consumer groups with settings", groups.size, MAX_GROUPS);
  await tenure.commit({ $case: "updateGroup", value: { group, maxRetries } });
  return {};
}

/** Answers with no queues if the group has not consumed the topic here. */
export async function reset({ tenure, reader, dispatcher }: Office, request: ResetRequest): Promise<ResetReply> {
  const { group, topic, instance, to, consumerId, requestId } = request;
  checkName("request id", requestId);
  if (consumerId !== "") checkName("consumer id", consumerId);
  const { subscriptions, topics } = tenure.state;
  const names = subscriptions
    .ofGroup(group)
    .filter((each) => each.topic === topic && each.instance === (instance ?? each.instance) && each.queues.length > 0);
  if (names.length === 0) return { queues: [] };
  const offsets: QueueOffset[] = [];
  for (const queueId of request.queueId === undefined ? topics.endsOf(topic).keys() : [request.queueId]) {
    offsets.push({ queueId, offset: await reader.offsetOf(reader.queue(topic, queueId), to) });
  }
  const commit = (name: SubscriptionName): Promise<ResetQueue[] | Refused> => {
    const value = { group, topic, instance: name.instance, offsets, consumerId, requestId };
    return tenure.commitThen({ $case: "resetProgress", value }, (result) => {
      if (result.kind === "refused") return result;
      dispatcher.find(name)?.rebalance();
      const queues = subscriptions.queues(name);
      // A repeat of the request has changed nothing, although the end of a queue may have moved since.
      return offsets.map(({ queueId }) => {
        const { floor: offset = 0, resetEpoch: epoch = 0 } = queues[queueId] ?? {};
        return { queueId, offset, instance: name.instance, epoch };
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
