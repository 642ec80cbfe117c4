/** Translates a message of the remoting protocol into a record. */
import { createHash } from "node:crypto";
import { encodeRecord, LIMITS, pendingIdOf } from "@ordomq/protocol";
import { encodeExtensions, type Extensions } from "./extensions.js";

/** The bits of a message's sysFlag that tell of a transaction. */
export const SYS_FLAG = { half: 4, committed: 8, rolledBack: 12 } as const;

const MESSAGE_ID = new RegExp(`^[!-~]{1,${LIMITS.messageIdBytes}}$`);

/** These have fields of their own in a record, or describe one send or delivery and not the message. */
const SYSTEM_PROPERTIES: ReadonlySet<string> = new Set(
  [
    "UNIQ_KEY TAGS KEYS WAIT CLUSTER MSG_REGION TRACE_ON __CRC32# ORDO_ORIGIN",
    "DELAY REAL_TOPIC REAL_QID TIMER_ENQUEUE_MS TIMER_DEQUEUE_MS TIMER_ROLL_TIMES TIMER_OUT_MS TIMER_DELAY_LEVEL",
    "TRAN_MSG PGROUP __transactionId__ TRANSACTION_CHECK_TIMES TRAN_PREPARED_QUEUE_OFFSET",
    "RETRY_TOPIC ORIGIN_MESSAGE_ID RECONSUME_TIME MAX_RECONSUME_TIMES",
    "MIN_OFFSET MAX_OFFSET CONSUME_START_TIME POP_CK 1ST_POP_TIME",
  ].flatMap((names) => names.split(" ")),
);

/** The last extensions that were encoded for a message with no flag and no other id. A sender's messages share them. */
let usual = { extensions: {}, text: "" };

export interface IncomingMessage {
  /** The `UNIQ_KEY`, or an id of the caller's if the message has none. */
  readonly messageId: string;
  /** They may include RocketMQ's own, which are left out. */
  readonly properties: ReadonlyMap<string, string>;
  /** Uncompressed. See `plainBodyOf`. */
  readonly body: Buffer;
  readonly flag: number;
  readonly bornAtMs: number;
  /** `bornHost` has the form `address:port`. */
  readonly extensions: Readonly<Extensions>;
  /** Set for a delayed or half message. See `pendingIdOf`. */
  readonly pendingNumber?: number | undefined;
}

/** An id that a record cannot have is replaced by its hash. */
export function recordIdOf(messageId: string, pendingNumber: number | undefined): string {
  const id = MESSAGE_ID.test(messageId) ? messageId : createHash("sha256").update(messageId).digest("hex");
  return pendingNumber === undefined ? id : pendingIdOf(id, pendingNumber);
}

/** Throws an `OrdoError` if the message exceeds a record's limits. The caller checks the body's size. */
export function recordOf(message: IncomingMessage): Buffer {
  const { messageId, properties, body, flag, bornAtMs, extensions } = message;
  const own: [string, string][] = [];
  for (const property of properties) if (!SYSTEM_PROPERTIES.has(property[0])) own.push(property);
  const keysText = properties.get("KEYS")?.trimEnd() ?? "";
  const keys = keysText === "" ? [] : keysText.split(" ").filter(Boolean).slice(0, LIMITS.keys);
  // RocketMQ has no limit on keys, so a text that the record's keys do not give back stays a property.
  if (keys.join(" ") !== keysText) own.push(["KEYS", keysText]);
  const recordId = recordIdOf(messageId, message.pendingNumber);
  const header = {
    messageId: recordId,
    orderKey: undefined,
    tag: properties.get("TAGS") || undefined,
    keys,
    properties: Object.fromEntries(own),
    dedupKey: undefined,
    bornAtMs: Math.min(bornAtMs, LIMITS.timeMs),
  };
  const isUsual = flag === 0 && recordId === messageId;
  if (isUsual && extensions === usual.extensions) return encodeRecord(header, body, usual.text);
  const all: Extensions = {
    byQueue: message.pendingNumber === undefined || undefined,
    flag: flag || undefined,
    messageId: recordId === messageId ? undefined : messageId,
    ...extensions,
  };
  const text = encodeExtensions(all);
  if (isUsual) usual = { extensions, text };
  return encodeRecord(header, body, text);
}
