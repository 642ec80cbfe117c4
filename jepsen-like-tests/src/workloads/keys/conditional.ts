/** Implements the workload `conditional`: writers that race to append to a few keys with `expectedPosition`. */
import { sleep } from "../../util/waiting.js";
import { LONG_TIMEOUT_MS } from "../features/features.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { KeyReader } from "./key-reader.js";
import type { Finish, KeyContext, KeyProgram } from "./key-workload.js";
import { KeyWriter } from "./key-writer.js";

const TOPIC = "contended";
const KEYS = ["k0", "k1", "k2", "k3"] as const;
/** There is one writer for each. The short deadlines expire during most faults. */
const DEADLINES_MS = [LONG_TIMEOUT_MS, LONG_TIMEOUT_MS, 400] as const;
const RACE_EVERY_MS = 400;
const MAX_THINK_MS = 10;
const BATCH_SIZES = [1, 1, 1, 3] as const;
const SHARES = { joins: 0.8, unconditional: 0.1, chained: 0.3, queuedBehind: 0.25 } as const;

interface Writer {
  readonly writer: KeyWriter;
  readonly reader: KeyReader;
  /** The keys that it is working on. */
  readonly busy: Set<string>;
}

export const conditionalProgram: KeyProgram = { topics: [TOPIC], audiences: [], resizeEveryMs: 400, start };

async function start({ env, loops }: KeyContext): Promise<Finish> {
  const writers: Writer[] = [];
  for (const deadlineMs of DEADLINES_MS) {
    const client = await env.spawn().client;
    const writer = new KeyWriter(env, client.producer({ deadlineMs }), TOPIC);
    writers.push({ writer, reader: new KeyReader(env, client, TOPIC), busy: new Set() });
  }
  // Writers that start together read the same position, so that all but one must lose.
  const race = (key: string, share: number): Promise<unknown> =>
    Promise.all(writers.filter(() => env.random() < share).map((each) => append(env, each, key)));
  const raceOnEveryKey = (): Promise<unknown> => Promise.all(KEYS.map((key) => race(key, 1)));
  await raceOnEveryKey();
  for (const key of KEYS) loops.repeat(RACE_EVERY_MS, () => loops.track(race(key, SHARES.joins)));
  return raceOnEveryKey;
}

async function append(env: WorkloadEnv, { writer, reader, busy }: Writer, key: string): Promise<void> {
  if (busy.has(key)) return;
  busy.add(key);
  const read = env.random() < SHARES.unconditional ? null : await reader.lastMessage(key);
  await sleep(env.environment.clock, env.random() < 0.5 ? 0 : env.random() * MAX_THINK_MS);
  for (let expects = read === null ? undefined : (read[0]?.position ?? null); ;) {
    const writing = writer.write(key, { expects, count: env.oneOf(BATCH_SIZES) });
    const behind = Array.from({ length: env.random() < SHARES.queuedBehind ? 2 : 0 }, () => writer.write(key));
    const last = (await Promise.all([writing, ...behind])).at(-1);
    if (!last || env.random() >= SHARES.chained) break;
    expects = last.position;
  }
  busy.delete(key);
}
