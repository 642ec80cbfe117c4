/** The messages that one handler call emits, with their validation and encoding. */
import { checkEmitSize, checkWritableTopic, type EmitOptions, invalid, quoted } from "@ordomq/protocol";
import type { Clock, Randomness } from "@ordomq/runtime";
import { delayOf, encodeMessage, type OutgoingMessage, queueChoiceOf } from "../producer/outgoing-message.js";
import { SendEncoder } from "../producer/send-encoder.js";

/** A message to emit. It has the fields of a message to send, except `expectedPosition`. */
export type EmittedMessage = Omit<OutgoingMessage, "expectedPosition">;

export interface EncodedMessage {
  readonly topic: string;
  readonly record: Buffer;
  readonly options: Omit<EmitOptions, "position"> | undefined;
}

/** What one handler call, or one `ack` of a pull consumer, has emitted, in order. */
export interface Emitted {
  readonly messages: EncodedMessage[];
  bytes: number;
}

/** Gives a consumer's emitted messages their ids, validates them and encodes them. */
export class EmitEncoder {
  readonly #environment: { readonly clock: Clock; readonly random: Randomness };
  #ids: SendEncoder | null = null;
  #lastValidTopic: string | null = null;

  constructor(environment: { readonly clock: Clock; readonly random: Randomness }) {
    this.#environment = environment;
  }

  /** Throws, and adds nothing, if the message is invalid or one too many. */
  add(emitted: Emitted, message: EmittedMessage): void {
    if (typeof message !== "object" || message === null)
      throw invalid(`a message must be an object, not ${quoted(message)}`);
    if ("expectedPosition" in message && message.expectedPosition !== undefined)
      throw invalid("an emitted message cannot have an expectedPosition, since it is stored whenever its ack is");
    const { topic } = message;
    if (this.#lastValidTopic === null || topic !== this.#lastValidTopic) checkWritableTopic(topic);
    this.#lastValidTopic = topic;
    this.#ids ??= new SendEncoder(this.#environment, { strictOnly: false, answersChecks: false });
    const nowMs = this.#environment.clock.wallNow();
    const record = encodeMessage(message, this.#ids.nextIds(1)[0] ?? "", nowMs);
    const delay = delayOf(message, nowMs);
    const queue = queueChoiceOf(message);
    checkEmitSize(emitted.messages.length + 1, emitted.bytes + record.length);
    const options = delay === null && queue === null ? undefined : { ...queue, delay: delay ?? undefined };
    emitted.messages.push({ topic, record, options });
    emitted.bytes += record.length;
  }
}
