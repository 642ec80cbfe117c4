/** The names that consumers give, and the permissions that reading under those names needs. */
import { groupPermission, type Permission, topicPermission } from "@ordomq/auth";
import { checkName, invalid, quoted } from "@ordomq/protocol";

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
