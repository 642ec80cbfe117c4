import { OrdoError, quoted } from "./errors.js";

const MIB = 1024 * 1024;

/** Sent in the first message of every conversation. */
export const PROTOCOL_VERSION = 1;

export const LIMITS = {
  /** The most that `maxMessageSize` may be set to. */
  bodyBytes: 64 * MIB,
  /** One gRPC message. */
  frameBytes: 72 * MIB,
  propertiesBytes: 32_767,
  /** A message's id, order key, tag, keys and properties together. */
  recordHeaderBytes: 65_535,
  /** A batch is closed once it reaches either of these. */
  batchBytes: 256 * 1024,
  batchMessages: 1024,
  /** Batches of one producer on one queue whose fate it does not know yet. */
  unsettledBatches: 1024,
  /** Batches and seals in one request. */
  requestItems: 2048,
  queuesPerShard: 4096,
  shards: 1024,
} as const;

const NAME_LENGTHS = { topic: 127, group: 255, "consumer id": 255, "layout id": 64 } as const;

export function checkName(kind: keyof typeof NAME_LENGTHS, name: unknown): asserts name is string {
  if (typeof name === "string" && name.length <= NAME_LENGTHS[kind] && /^[%|\w-]+$/.test(name)) return;
  const rule = `1 to ${NAME_LENGTHS[kind]} letters, digits or the characters - _ % |`;
  throw new OrdoError("INVALID_ARGUMENT", `a ${kind} must be ${rule}, not ${quoted(name)}`);
}

export function checkProtocolVersion(version: number): void {
  if (version === PROTOCOL_VERSION) return;
  const problem = `the caller speaks protocol version ${version}, and this server speaks ${PROTOCOL_VERSION}`;
  throw new OrdoError("UNSUPPORTED_VERSION", problem);
}

export function bodyTooLarge(bodyBytes: number, maxBodyBytes: number): OrdoError {
  const problem = `the message body has ${bodyBytes} bytes, over the limit of ${maxBodyBytes}`;
  return new OrdoError("MESSAGE_TOO_LARGE", `${problem} (the brokers' maxMessageSize)`);
}
