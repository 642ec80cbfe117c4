import { LONG_TIMEOUT_MS } from "../features/features.js";
import type { KeyContext } from "./key-workload.js";
import { KeyWriter } from "./key-writer.js";

const SEND_EVERY_MS = 70;
const IDLE_MS = 900;
const PIPELINED = [1, 1, 2, 4] as const;
/** The short deadline expires during most faults. */
const DEADLINES_MS = [LONG_TIMEOUT_MS, 700] as const;

/**
 * Sends on the keys of one topic throughout a run. Half of the keys have many sends under way, and the others await each
 * send. A third producer is idle for long enough to miss a resize, and then sends on all of the latter in one turn.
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
    const writerWith = async (deadlineMs: number): Promise<KeyWriter> =>
      new KeyWriter(env, (await env.spawn().client).producer({ deadlineMs }), topic);
    const writers = await Promise.all(DEADLINES_MS.map(writerWith));
    const seldomUsed = await writerWith(LONG_TIMEOUT_MS);
    const traffic = new KeyTraffic(keys, writers);
    const awaited = traffic.keys.slice(0, keys / 2);
    await traffic.sendOnEveryKey();
    loops.repeat(SEND_EVERY_MS, () => {
      const key = env.oneOf(traffic.keys);
      const writer = traffic.#writerOf(key);
      const count = awaited.includes(key) ? Number(!writer.hasUnanswered(key)) : env.oneOf(PIPELINED);
      for (let i = 0; i < count; i++) loops.track(writer.write(key));
    });
    loops.repeat(IDLE_MS, () => Promise.all(awaited.map((key) => seldomUsed.write(key))));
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
