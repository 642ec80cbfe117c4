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

  constructor({ clock, random }: { readonly clock: Clock; readonly random: Randomness }, options: EncoderOptions) {
    this.#clock = clock;
    this.#options = options;
    this.#idPrefix = (random.id() + random.id()).slice(0, 20);
  }

  /** Ids are given out before validation, so that the error for an invalid message has one too. */
  nextIds(count: number): string[] {
    const ids: string[] = [];
    while (ids.length < count) ids.push(this.#idPrefix + (++this.#idCount).toString(16).padStart(12, "0"));
    return ids;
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
    const parts = messages.map((message, i) => encodeMessage(message, messageIds[i] ?? "", nowMs));
    const records = parts.length === 1 && parts[0] !== undefined ? parts[0] : Buffer.concat(parts);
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
    return { topic, orderKey, messageIds, records, dedupKeys, queue, schedule, resolve, reject };
  }
}

/** The messages have not been validated yet, so any of them may be malformed. */
export function dedupKeysOf(messages: readonly (OutgoingMessage | undefined)[]): readonly string[] {
  if (messages.every((message) => message?.dedupKey === undefined)) return NO_DEDUP_KEYS;
  return messages.map((message) => message?.dedupKey).filter(isNonEmptyString);
}
