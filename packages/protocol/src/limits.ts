/** This module holds the protocol's versions, size limits and naming rules, and the checks that enforce them. */
import { OrdoError, quoted } from "./errors.js";

const MIB = 1024 * 1024;

/** A caller sends this version in the first message of every call. */
export const PROTOCOL_VERSION = 1;
/** A server supports every version from this one up to its own. */
const OLDEST_PROTOCOL_VERSION = 1;

/** The newest log format that this release can apply. A broker group uses a format only once all its members can. */
export const LOG_FORMAT = 4;

export const LIMITS = {
  /** The upper bound of the `maxMessageSize` setting. */
  bodyBytes: 64 * MIB,
  /** The size of one gRPC message. */
  frameBytes: 72 * MIB,
  propertiesBytes: 32_767,
  /** The combined size of a message's id, order key, tag, keys and properties. */
  recordHeaderBytes: 65_535,
  /** A batch is closed once it reaches either of these. */
  batchBytes: 256 * 1024,
  batchMessages: 1024,
  /** Batches of one producer on one queue whose outcome the producer does not know yet. */
  unresolvedBatches: 1024,
  /** Batches and fences in one produce request. */
  requestItems: 2048,
  queuesPerShard: 4096,
  shards: 1024,
  /** Members of one broker group. */
  members: 15,
  /** The longest host name that DNS allows, plus a port. */
  addressLength: 260,
  messageIdBytes: 64,
  dedupKeyBytes: 255,
  /** Lookup keys of one message. Each key costs every replica an index record. */
  keys: 64,
  /** The longest delay of a message, and the longest delay before a retry. */
  delayMs: 3 * 24 * 3_600_000,
  /** The latest timestamp, since 1970. Records and indexes store times in 48 bits. */
  timeMs: 2 ** 47,
  filterLength: 8192,
  /** Nesting depth of parentheses and NOTs in a SQL filter. */
  filterDepth: 64,
  /** Length of the text that says why a handler failed. */
  reasonLength: 200,
  /** A consumer's unacknowledged messages of one queue. */
  prefetch: 10_000,
  /** Messages that one lookup returns. */
  foundMessages: 1000,
  /** Messages in one POP receive, and acks or invisible-time changes in one call. */
  popMessages: 1024,
  /** Topics on which one producer has unfinished sends or blocked keys. */
  producerTopics: 10_000,
  /**
   * Queues that one producer session sends to. Each queue map of a topic counts separately. The SDK opens a new session
   * before it reaches this limit.
   */
  producerQueues: 65_536,
} as const;

/** These defaults are the same as RocketMQ's. */
export const RETRY_DEFAULTS = { maxRetries: 16, firstRetryLevel: 3, orderlyRetryMs: 1000 } as const;

const NAME_LENGTHS = {
  topic: 127,
  group: 255,
  "consumer id": 255,
  "layout id": 64,
  "loan id": 64,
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

export function checkProtocolVersion(version: number): void {
  if (version >= OLDEST_PROTOCOL_VERSION && version <= PROTOCOL_VERSION) return;
  const problem = `the caller speaks protocol version ${version}, and this server speaks ${PROTOCOL_VERSION}`;
  throw new OrdoError(
    "UNSUPPORTED_VERSION",
    `${problem}; upgrade the ${version > PROTOCOL_VERSION ? "server" : "caller"}`,
  );
}

export function checkRequestItems({ batches, fences }: Record<"batches" | "fences", readonly unknown[]>): void {
  if (batches.length + fences.length <= LIMITS.requestItems) return;
  throw new OrdoError("LIMIT_EXCEEDED", `a request may hold at most ${LIMITS.requestItems} batches and seals`);
}

export function bodyTooLarge(bodyBytes: number, maxBodyBytes: number): OrdoError {
  const problem = `the message body has ${bodyBytes} bytes, over the limit of ${maxBodyBytes}`;
  return new OrdoError("MESSAGE_TOO_LARGE", `${problem} (the brokers' maxMessageSize)`);
}

export function batchTooLarge(bytes: number, maxBodyBytes: number): OrdoError {
  const problem = `the batch's messages take ${bytes} bytes together, over the limit of ${maxBodyBytes}`;
  return new OrdoError("MESSAGE_TOO_LARGE", `${problem} (the brokers' maxMessageSize)`);
}
