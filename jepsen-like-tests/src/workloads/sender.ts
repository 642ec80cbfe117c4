import { OrdoError, type Producer } from "@ordomq/client";
import type { Recorder } from "../history/events.js";
import { queueOf } from "../history/numbering.js";
import { bodyOf } from "./bodies.js";
import type { Place, TrafficSender } from "./traffic.js";
import { TOPIC } from "./workloads.js";

/**
 * Sends the main traffic through the SDK, and records it. It never waits between sends, and resumes a key that fails.
 */
export class Sender implements TrafficSender {
  readonly #name: string;
  readonly #producer: Producer;
  readonly #record: Recorder;
  /** The values of sends whose outcome is unknown, by message id. */
  readonly #unknownOutcome = new Map<string, number>();
  readonly #resuming = new Set<string>();
  #unanswered = 0;

  constructor(name: string, producer: Producer, record: Recorder) {
    this.#name = name;
    this.#producer = producer;
    this.#record = record;
  }

  /** Whether every send has been answered, and no key is blocked. */
  get idle(): boolean {
    return this.#unanswered === 0 && this.#resuming.size === 0;
  }

  /** Resolves with where the message is stored, or with null if the send failed. */
  async send(value: number, key: string | undefined, bytes: number): Promise<Place | null> {
    this.#record({ type: "send", producer: this.#name, key: key ?? null, value });
    this.#unanswered++;
    try {
      const receipt = await this.#producer.send({
        topic: TOPIC,
        orderKey: key,
        body: bodyOf(value, key, bytes),
      });
      const [queue, offset] = [queueOf(receipt), receipt.offset];
      this.#record({ type: "ack", value, queue, offset });
      return { queue, offset };
    } catch (error) {
      if (!(error instanceof OrdoError) || error.outcome === undefined)
        return this.#recordUnexpected(`send ${value}`, error);
      this.#record({ type: "fail", value, outcome: error.outcome, code: error.code });
      if (key !== undefined && error.outcome === "unknown") this.#unknownOutcome.set(error.messageId ?? "", value);
      if (key !== undefined && !this.#resuming.has(key)) void this.#resume(key);
      return null;
    } finally {
      this.#unanswered--;
    }
  }

  /** Retries until `resume` succeeds or the producer is closed. Each try lasts a whole deadline. */
  async #resume(key: string): Promise<void> {
    this.#resuming.add(key);
    for (;;) {
      try {
        // Yields, so that sends that failed together with the first are recorded before their outcomes are.
        await Promise.resolve();
        const outcomes = await this.#producer.resume(TOPIC, key);
        const stored = outcomes.stored.map((receipt) => ({
          value: this.#take(receipt.messageId),
          queue: queueOf(receipt),
          offset: receipt.offset,
        }));
        const notStored = outcomes.notStored.map((messageId) => this.#take(messageId));
        this.#record({ type: "resumed", producer: this.#name, key, stored, notStored });
        break;
      } catch (error) {
        const code = error instanceof OrdoError ? error.code : "";
        if (code === "DEADLINE_EXCEEDED") continue;
        if (code !== "CLOSED") this.#recordUnexpected(`resuming key ${key}`, error);
        break;
      }
    }
    this.#resuming.delete(key);
  }

  #take(messageId: string): number {
    const value = this.#unknownOutcome.get(messageId);
    if (value === undefined) throw new Error(`it reports on message ${messageId}, whose outcome was not unknown`);
    this.#unknownOutcome.delete(messageId);
    return value;
  }

  #recordUnexpected(what: string, error: unknown): null {
    this.#record({
      type: "trouble",
      kind: "unexpected error",
      detail: `${what} of ${this.#name} failed: ${String(error)}`,
    });
    return null;
  }
}
