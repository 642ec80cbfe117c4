import { invalid, quoted } from "@ordomq/protocol";
import type { Clock, Randomness } from "@ordomq/runtime";
import {
  checkOutgoingBatch,
  delayOf,
  encodeMessage,
  isNonEmptyString,
  type OutgoingMessage,
  queueChoiceOf,
} from "./outgoing-message.js";
import { NO_DEDUP_KEYS, type SendRequest } from "./send.js";

const HEX_BYTES = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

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
  readonly #idPrefix: string;
  #idCount = 0;
  /** The latest id without its last two digits. */
  #idStem: string;

  constructor({ clock, random }: { readonly clock: Clock; readonly random: Randomness }, options: EncoderOptions) {
    this.#clock = clock;
    this.#options = options;
    this.#idPrefix = (random.id() + random.id()).slice(0, 20);
    this.#idStem = this.#idPrefix + "0".repeat(10);
  }

  /** Ids are given out before validation, so that the error for an invalid message has one too. */
  nextIds(count: number): string[] {
    return count === 1 ? Array.of(this.#nextId()) : Array.from({ length: count }, () => this.#nextId());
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
    return { topic, orderKey, messageIds, records, dedupKeys, lookupKeys, queue, schedule, resolve, reject };
  }

  /** An id is the producer's prefix and a count in 12 hexadecimal digits. Formatting a number is slow, so it is rare. */
  #nextId(): string {
    const lowByte = ++this.#idCount % 256;
    if (lowByte === 0) this.#idStem = this.#idPrefix + (this.#idCount / 256).toString(16).padStart(10, "0");
    return this.#idStem + (HEX_BYTES[lowByte] ?? "");
  }
}

/** The messages have not been validated yet, so any of them may be malformed. */
export function dedupKeysOf(messages: readonly (OutgoingMessage | undefined)[]): readonly string[] {
  if (messages.length !== 1) return messages.map((message) => message?.dedupKey).filter(isNonEmptyString);
  const dedupKey = messages[0]?.dedupKey;
  return isNonEmptyString(dedupKey) ? Array.of(dedupKey) : NO_DEDUP_KEYS;
}
