import { invalid, quoted } from "@ordomq/protocol";
import type { Clock, Randomness } from "@ordomq/runtime";
import {
  checkOutgoingBatch,
  delayOf,
  encodeMessage,
  expectedPositionOf,
  isNonEmptyString,
  type OutgoingMessage,
  queueChoiceOf,
} from "./outgoing-message.js";
import { listOf, NO_DEDUP_KEYS, type SendRequest } from "./send.js";

const HEX_DIGITS = Buffer.from("0123456789abcdef");
const ID_COUNT_DIGITS = 12;

/** Which of `send`, `sendBatch` and `prepare` was called. */
export type SendKind = "message" | "batch" | "half";

export interface EncoderOptions {
  /** The producer has `order: "strict"`. */
  readonly strictOnly: boolean;
  /** The producer has `checkTransaction`. */
  readonly answersChecks: boolean;
}

/** Turns the messages of one producer call into a `SendRequest`: it gives them ids, validates them and encodes them. */
export class SendEncoder {
  readonly #clock: Clock;
  readonly #options: EncoderOptions;
  /** The characters of the latest id. */
  readonly #id: Buffer;
  #idCount = 0;

  constructor({ clock, random }: { readonly clock: Clock; readonly random: Randomness }, options: EncoderOptions) {
    this.#clock = clock;
    this.#options = options;
    this.#id = Buffer.from((random.id() + random.id()).slice(0, 20) + "0".repeat(ID_COUNT_DIGITS));
  }

  /** Ids are given out before validation, so that the error for an invalid message has one too. */
  nextIds(count: number): string[] {
    return count === 1 ? listOf(this.#nextId()) : Array.from({ length: count }, () => this.#nextId());
  }

  /** Throws if the messages must be refused. */
  encode(
    messages: readonly OutgoingMessage[],
    kind: SendKind,
    { messageIds, dedupKeys, resolve, reject }: Pick<SendRequest, "messageIds" | "dedupKeys" | "resolve" | "reject">,
  ): SendRequest {
    const first = kind === "batch" ? checkOutgoingBatch(messages) : messages[0];
    if (typeof first !== "object" || first === null) throw invalid(`a message must be an object, not ${quoted(first)}`);
    const { topic, orderKey } = first;
    const nowMs = this.#clock.wallNow();
    const records =
      messages.length === 1
        ? encodeMessage(first, messageIds[0] ?? "", nowMs)
        : Buffer.concat(messages.map((message, i) => encodeMessage(message, messageIds[i] ?? "", nowMs)));
    let lookupKeys = 0;
    for (const { keys } of messages) lookupKeys += keys?.length ?? 0;
    const delay = delayOf(first, nowMs);
    const queue = queueChoiceOf(first);
    if (this.#options.strictOnly && orderKey === undefined && queue === null)
      throw invalid(
        'a producer with order: "strict" needs an orderKey or a queueId on every message, and this has neither',
      );
    if (kind === "half" && !this.#options.answersChecks)
      throw invalid("a transaction needs a producer with a group and checkTransaction");
    if (kind === "half" && (delay !== null || dedupKeys.length > 0))
      throw invalid("a transaction cannot have a delay or a dedupKey");
    const schedule = kind === "half" ? "transaction" : delay;
    const expectedPosition = expectedPositionOf(first);
    if (expectedPosition !== undefined && schedule !== null)
      throw invalid("a message with an expectedPosition cannot be delayed or transactional");
    return {
      topic,
      orderKey,
      messageIds,
      records,
      dedupKeys,
      lookupKeys,
      queue,
      schedule,
      expectedPosition,
      resolve,
      reject,
    };
  }

  /**
   * An id is the producer's prefix and a count in hexadecimal. Only the digits that change are written. The id is made
   * from bytes, since V8 would keep a concatenation in pieces, which are slow to encode.
   */
  #nextId(): string {
    const id = this.#id;
    for (let at = id.length - 1, rest = ++this.#idCount; ; at--, rest /= 16) {
      id[at] = HEX_DIGITS[rest % 16] ?? 0;
      if (rest % 16 !== 0) return id.toString("latin1");
    }
  }
}

/** The messages have not been validated yet, so any of them may be malformed. */
export function dedupKeysOf(messages: readonly (OutgoingMessage | undefined)[]): readonly string[] {
  if (messages.length !== 1) return messages.map((message) => message?.dedupKey).filter(isNonEmptyString);
  const dedupKey = messages[0]?.dedupKey;
  return isNonEmptyString(dedupKey) ? listOf(dedupKey) : NO_DEDUP_KEYS;
}
