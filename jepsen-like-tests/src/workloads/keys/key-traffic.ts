import { LONG_TIMEOUT_MS } from "../features/features.js";
import type { KeyContext } from "./key-workload.js";
import { KeyWriter } from "./key-writer.js";

const SEND_EVERY_MS = 70;
const PIPELINED = [1, 1, 2, 4] as const;
/** The short deadline expires during most faults. */
const DEADLINES_MS = [LONG_TIMEOUT_MS, 700] as const;

/**
 * Sends on the keys of one topic throughout a run. Each key has one producer. Half of the keys await each send before
 * the next, and the others have many sends under way.
 */
export class KeyTraffic {
  readonly keys: readonly string[];
  readonly #writers: readonly KeyWriter[];

  private constructor(keys: number, writers: readonly KeyWriter[]) {
    this.keys = Array.from({ length: keys }, (_, i) => `k${i}`);
    this.#writers = writers;
  }

  /** Resolves once every key has a message, so that the first resize already splits histories. */
  static async start({ env, loops }: KeyContext, topic: string, keys: number): Promise<KeyTraffic> {
    const client = await env.spawn().client;
    const writers = DEADLINES_MS.map((deadlineMs) => new KeyWriter(env, client.producer({ deadlineMs }), topic));
    const traffic = new KeyTraffic(keys, writers);
    await traffic.sendOnEveryKey();
    loops.repeat(SEND_EVERY_MS, () => {
      const key = env.oneOf(traffic.keys);
      const writer = traffic.#writerOf(key);
      const awaited = traffic.keys.indexOf(key) < keys / 2;
      const count = awaited ? Number(!writer.hasUnanswered(key)) : env.oneOf(PIPELINED);
      for (let i = 0; i < count; i++) loops.track(writer.write(key));
    });
    return traffic;
  }

  async sendOnEveryKey(): Promise<void> {
    await Promise.all(this.keys.map((key) => this.#writerOf(key).write(key)));
  }

  #writerOf(key: string): KeyWriter {
    const writer = this.#writers[this.keys.indexOf(key) % this.#writers.length];
    if (writer === undefined) throw new Error(`key ${key} has no producer`);
    return writer;
  }
}
