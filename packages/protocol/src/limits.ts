/** This module holds the size limits and retry defaults that clients and servers share, and their errors. */
import { OrdoError } from "./errors.js";

const MIB = 1024 * 1024;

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
  /** Messages in the batch of one of RocketMQ's classic clients, which limit only its size. */
  classicBatchMessages: 32_768,
  /** Batches of one producer on one queue whose outcome the producer does not know yet. */
  unresolvedBatches: 1024,
  /** Batches and fences in one produce request. */
  requestItems: 2048,
  queuesPerShard: 4096,
  shards: 1024,
  /** Queue maps of one topic under which unexpired messages were stored. */
  queueMapVersions: 1000,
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
  dedupWindowMs: 365 * 24 * 3_600_000,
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
  /** What one handler call, or one `ack` of a pull consumer, may emit. */
  emitMessages: 10_000,
  emitBytes: 8 * MIB,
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

export function bodyTooLarge(bodyBytes: number, maxBodyBytes: number): OrdoError {
  const problem = `the message body has ${bodyBytes} bytes, over the limit of ${maxBodyBytes}`;
  return new OrdoError("MESSAGE_TOO_LARGE", `${problem} (the brokers' maxMessageSize)`);
}

export function batchTooLarge(bytes: number, maxBodyBytes: number): OrdoError {
  const problem = `the batch's messages take ${bytes} bytes together, over the limit of ${maxBodyBytes}`;
  return new OrdoError("MESSAGE_TOO_LARGE", `${problem} (the brokers' maxMessageSize)`);
}
