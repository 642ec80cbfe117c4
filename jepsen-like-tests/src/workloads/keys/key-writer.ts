import { OrdoError, type Producer, type Receipt } from "@ordomq/client";
import { bodyOf } from "../bodies.js";
import type { WorkloadEnv } from "../features/workload-env.js";

export const BODY_BYTES = 40;

export interface WriteOptions {
  /** The `expectedPosition`. Without it the write is unconditional. */
  readonly expects?: string | null;
  /** More than one message makes the write an atomic batch. */
  readonly count?: number;
}

/** Sends keyed messages to one topic, records each outcome, and resumes a key that a failure has blocked. */
export class KeyWriter {
  readonly #env: WorkloadEnv;
  readonly #producer: Producer;
  readonly #topic: string;
  /** For each key, the value of its latest message, for as long as that is unanswered. */
  readonly #unanswered = new Map<string, number>();
  /** The values of the sends whose outcome is unknown, by the id of their first message. */
  readonly #unknown = new Map<string, readonly number[]>();
  /** The values that lost a conflict or were queued behind one that did. They block no key. */
  readonly #losers = new Set<number | undefined>();
  readonly #resuming = new Set<string>();

  constructor(env: WorkloadEnv, producer: Producer, topic: string) {
    this.#env = env;
    this.#producer = producer;
    this.#topic = topic;
  }

  hasUnanswered(key: string): boolean {
    return this.#unanswered.has(key);
  }

  /**
   * Resolves with the last receipt, or with null once the write has failed and its key takes sends again. While the key
   * is blocked, nothing is sent.
   */
  async write(key: string, { expects, count = 1 }: WriteOptions = {}): Promise<Receipt | null> {
    if (this.#resuming.has(key)) return null;
    const { record } = this.#env;
    const behind = this.#unanswered.get(key);
    const values = Array.from({ length: count }, () => this.#env.nextValue());
    const [first, ...rest] = values.map((value, i) => {
      record({ type: "write", value, key, ...(i === 0 ? { expects, behind } : { follows: values[i - 1] }) });
      this.#unanswered.set(key, value);
      return { topic: this.#topic, orderKey: key, body: bodyOf(value, key, BODY_BYTES) };
    });
    if (first === undefined) return null;
    const head = expects === undefined ? first : { ...first, expectedPosition: expects };
    const sending = rest.length === 0 ? this.#producer.send(head) : this.#producer.sendBatch([head, ...rest]);
    const answer = await sending.then((receipts) => [receipts].flat(), keepSendError);
    if (this.#unanswered.get(key) === values.at(-1)) this.#unanswered.delete(key);
    if (!(answer instanceof OrdoError)) return this.#recordReceipts(values, answer);

    const { code, outcome = "unknown", messageId = "" } = answer;
    for (const value of values) record({ type: "written", value, outcome, code });
    this.#env.errorHandler("a keyed send", "KEY_BLOCKED", "POSITION_CONFLICT")(answer);
    if (outcome === "unknown") this.#unknown.set(messageId, values);
    const lost = code === "POSITION_CONFLICT" || (code === "KEY_BLOCKED" && this.#losers.has(behind));
    if (lost) this.#losers.add(values.at(-1));
    else if (!this.#resuming.has(key)) await this.#resume(key);
    return null;
  }

  #recordReceipts(values: readonly number[], receipts: readonly Receipt[]): Receipt | null {
    for (const [i, value] of values.entries())
      this.#env.record({ type: "written", value, outcome: "done", position: receipts[i]?.position });
    return receipts.at(-1) ?? null;
  }

  /** Each try lasts a whole deadline, and the audit's time limit bounds their number. */
  async #resume(key: string): Promise<void> {
    this.#resuming.add(key);
    for (;;) {
      const result = await this.#producer.resume(this.#topic, key).catch(keepMissedDeadline);
      if (result === null) continue;
      for (const [i, { messageId }] of result.stored.entries())
        this.#recordReceipts(this.#take(messageId), result.stored.slice(i));
      for (const value of result.notStored.flatMap((messageId) => this.#take(messageId)))
        this.#env.record({ type: "written", value, outcome: "refused" });
      return void this.#resuming.delete(key);
    }
  }

  #take(messageId: string): readonly number[] {
    const values = this.#unknown.get(messageId) ?? [];
    this.#unknown.delete(messageId);
    return values;
  }
}

function keepSendError(error: unknown): OrdoError {
  if (error instanceof OrdoError && error.outcome !== undefined) return error;
  throw error;
}

function keepMissedDeadline(error: unknown): null {
  if (error instanceof OrdoError && error.code === "DEADLINE_EXCEEDED") return null;
  throw error;
}
