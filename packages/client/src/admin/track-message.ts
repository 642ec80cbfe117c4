/** The admin call that reports the state of one message in each consumer group. */
import { deadLetterTopic, OperatorDefinition } from "@ordomq/protocol";
import { type Cluster, type QueueChoice, resolveQueue } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { type CallOptions, callSchema, startCall } from "./admin-call.js";
import { type Failing, failingOf } from "./consumer-groups.js";
import { findMessage } from "./messages.js";

export interface TrackMessageOptions extends CallOptions, QueueChoice {
  topic: string;
  offset: number;
}

/** The state of one message in one consumer group. */
export interface MessageTrack {
  group: string;
  /** Empty unless the consumer group broadcasts. */
  instance: string;
  /**
   * `"waiting"` includes a message that is being handled. `"done"` includes a message that the consumer group skipped,
   * by its start position or a reset, or moved to the dead letters. `"filtered"` refers to the consumer group's current
   * filter.
   */
  state: "waiting" | "retrying" | "done" | "filtered";
  failing: Failing | null;
  /** True if the message is among the consumer group's dead letters. It stays there after a redrive. */
  deadLettered: boolean;
}

const schema = callSchema.extend({
  topic: z.string(),
  brokerName: z.string().optional(),
  queueId: option.queueId,
  offset: option.offset,
});

export async function trackMessage(cluster: Cluster, options: TrackMessageOptions): Promise<MessageTrack[]> {
  const [call, settings] = startCall(cluster, "trackMessage", schema, options);
  const { topic, offset, deadlineMs } = settings;
  const { brokerName, queueId } = resolveQueue(
    await cluster.topics.require(topic, call.deadlineAtMs),
    settings,
    "read",
  );
  const brokerGroup = cluster.directory.group(brokerName);
  const { messageId, tracks } = await call.callLeader(brokerGroup, OperatorDefinition.methods.track, {
    header: brokerGroup.header,
    topic,
    queueId,
    offset,
  });
  const results: MessageTrack[] = [];
  for (const { subscriber, unacked, matches, retry, hasDeadLetters } of tracks) {
    const { group = "", instance = "" } = subscriber ?? {};
    const deadLetter = hasDeadLetters
      ? await findMessage(cluster, { topic: deadLetterTopic(group), messageId, deadlineMs })
      : null;
    const state = retry !== undefined ? "retrying" : !matches ? "filtered" : unacked ? "waiting" : "done";
    const deadLettered = deadLetter?.origin?.topic === topic && deadLetter.origin.instance === instance;
    results.push({ group, instance, state, failing: failingOf(retry), deadLettered });
  }
  return results;
}
