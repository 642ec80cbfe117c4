/** The names that consumers give, and the permissions that reading under those names needs. */
import { groupPermission, type Permission, topicPermission } from "@ordomq/auth";
import { checkName, invalid, LIMITS, quoted } from "@ordomq/protocol";
import { type Command, integerField, textField } from "@ordomq/rocketmq";

const RETRY_PREFIX = "%RETRY%";

export function retryTopic(group: string): string {
  return RETRY_PREFIX + group;
}

/** The consumer group that a retry topic belongs to, or null for any other topic. */
export function retryGroupOf(topic: string): string | null {
  return topic.startsWith(RETRY_PREFIX) ? topic.slice(RETRY_PREFIX.length) : null;
}

/** A retry topic is part of its consumer group. The topics of the messages in it are checked as they are read. */
export function toRead(topic: string): Permission {
  const group = retryGroupOf(topic);
  if (group === null) checkName("topic", topic);
  return group === null ? topicPermission(topic, "SUB") : toJoin(group);
}

export function toJoin(group: string): Permission {
  checkName("group", group);
  return groupPermission(group, "SUB");
}

/** Throws if the topic is the retry topic of another consumer group, whose offsets are that one's alone. */
export function toConsume(group: string, topic: string): Permission[] {
  if ((retryGroupOf(topic) ?? group) !== group)
    throw invalid(`consumer group ${quoted(group)} cannot consume ${quoted(topic)}, the retries of another`);
  return [toJoin(group), toRead(topic)];
}

/** A consumer group's view of a queue, as the broker API names it. An empty topic stands for the retry queue. */
export interface GroupQueue {
  readonly group: string;
  readonly topic: string;
  readonly queueId: number;
}

export function groupQueue(group: string, topic: string, queueId: number): GroupQueue {
  const isRetry = retryGroupOf(topic) !== null;
  if (queueId < 0 || queueId >= (isRetry ? 1 : LIMITS.queuesPerShard))
    throw invalid(`topic ${quoted(topic)} has no queue ${queueId}`);
  return { group, topic: isRetry ? "" : topic, queueId };
}

export function queueOf(request: Command): GroupQueue {
  return groupQueue(textField(request, "consumerGroup"), textField(request, "topic"), integerField(request, "queueId"));
}

export function toConsumeQueue(request: Command): Permission[] {
  return toConsume(textField(request, "consumerGroup"), textField(request, "topic"));
}

export function keyOf({ group, topic, queueId }: GroupQueue): string {
  return `${group} ${topic} ${queueId}`;
}
