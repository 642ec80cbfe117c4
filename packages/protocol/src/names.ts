/** This module validates the names of topics, consumer groups and instances, and builds the reserved names. */
import { OrdoError, quoted } from "./errors.js";

const NAME_LENGTHS = {
  topic: 127,
  group: 255,
  "consumer id": 255,
  "queue map id": 64,
  "receipt id": 64,
  "request id": 64,
} as const;
const DEAD_LETTER_PREFIX = "%DLQ%";

/**
 * Names a consumer group's dead-letter topic. That topic has one queue in every broker group, exists without being
 * created, and is written only by the brokers.
 */
export function deadLetterTopic(group: string): string {
  return DEAD_LETTER_PREFIX + group;
}

/** The consumer group that a dead-letter topic belongs to. */
export function deadLetterGroup(topic: string): string {
  return topic.slice(DEAD_LETTER_PREFIX.length);
}

export function isDeadLetterTopic(topic: string): boolean {
  return topic.startsWith(DEAD_LETTER_PREFIX);
}

/** The producer group that owns the transactions that a front end forwards to this topic. */
export function forwardedProducerGroup(topic: string): string {
  return `%RELAY%${topic}`;
}

/**
 * The name under which a producer group of RocketMQ's classic clients owns its transactions. A producer of the SDK must
 * not be asked about them, since it would not know their pending ids.
 */
export function classicProducerGroup(group: string): string {
  return `%CLASSIC%${group}`;
}

export function checkWritableTopic(topic: unknown): asserts topic is string {
  checkName("topic", topic);
  if (!isDeadLetterTopic(topic)) return;
  throw new OrdoError("INVALID_ARGUMENT", `topic ${topic} holds dead letters, and only the brokers write to it`);
}

/** Instance names allow more characters than other names, because they are often host names. */
export function checkInstance(name: unknown): asserts name is string {
  if (typeof name === "string" && /^[%|\w.@:-]{1,255}$/.test(name)) return;
  const rule = "1 to 255 letters, digits or the characters - _ % | . @ :";
  throw new OrdoError("INVALID_ARGUMENT", `an instance must be ${rule}, not ${quoted(name)}`);
}

export function checkName(kind: keyof typeof NAME_LENGTHS, name: unknown): asserts name is string {
  if (typeof name === "string" && /^[%|\w-]+$/.test(name)) {
    const maxLength = kind === "topic" && isDeadLetterTopic(name) ? DEAD_LETTER_PREFIX.length + NAME_LENGTHS.group : 0;
    if (name.length <= (maxLength || NAME_LENGTHS[kind])) return;
  }
  const rule = `1 to ${NAME_LENGTHS[kind]} letters, digits or the characters - _ % |`;
  throw new OrdoError("INVALID_ARGUMENT", `a ${kind} must be ${rule}, not ${quoted(name)}`);
}
