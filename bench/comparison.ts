/**
 * This module runs the same loads against OrdoMQ, NATS JetStream and a RabbitMQ quorum queue, and compares the results.
 */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { LatencyHistogram, LoadGenerator } from "../packages/cli/src/bench/load.js";
import { type BenchCluster, type BenchTopic, eventually } from "./clusters/bench-cluster.js";
import { startNats } from "./clusters/nats.js";
import { OrdoMQ } from "./clusters/ordomq.js";
import { startRabbitMQ } from "./clusters/rabbitmq.js";
import { fillAndDrain, finished, KIB, outageMs, ROUND_MS, sendFor, sendRound } from "./measures.js";
import { checkTarget, interleaved, show } from "./report.js";

const NAMES = ["OrdoMQ", "NATS", "RabbitMQ"] as const;
const PACKED = 64;
/** The messages of the first second warm the consumer up, and are not measured. */
const STEADY = { perSecond: 5000, warmUpMessages: 5000, messages: 20_000 } as const;

type Name = (typeof NAMES)[number];

export interface ComparedClusters {
  /** Runs `use` on a new topic of the named cluster. */
  on<T>(name: Name, use: (topic: BenchTopic) => Promise<T>): Promise<T>;
  stop(): Promise<void>;
}

export async function startComparedClusters(directory: string): Promise<ComparedClusters> {
  const clusters: Record<Name, BenchCluster> = {
    RabbitMQ: await startRabbitMQ(join(directory, "rabbitmq")),
    NATS: await startNats(join(directory, "nats")),
    OrdoMQ: await OrdoMQ.start(join(directory, "ordomq")),
  };
  for (const name of NAMES) console.log(clusters[name].versions);
  console.log(
    "An ack is an fsync on a majority in OrdoMQ and RabbitMQ. In NATS it is a write on a majority, with no fsync.",
  );
  let topicCount = 0;
  const compared: ComparedClusters = {
    async on(name, use) {
      const topic = await clusters[name].open(`bench${topicCount++}`);
      const result = await use(topic);
      await topic.close();
      return result;
    },
    stop: () => Promise.all(NAMES.map((name) => clusters[name].stop())).then(() => {}),
  };
  for (const name of NAMES) await compared.on(name, (topic) => sendFor(ROUND_MS, topic, 1024));
  return compared;
}

function showAll(samples: (name: Name) => number[]): Record<Name, number> {
  return {
    OrdoMQ: show("OrdoMQ", samples("OrdoMQ")),
    NATS: show("NATS", samples("NATS")),
    RabbitMQ: show("RabbitMQ", samples("RabbitMQ")),
  };
}

export async function compareSends(compared: ComparedClusters, rounds: number): Promise<void> {
  const run = (name: Name, inFlight: number, bytes: number): Promise<LoadGenerator> =>
    compared.on(name, (topic) => sendRound(topic, inFlight, bytes));
  for (const [inFlight, bytes, overNats, overRabbit, overPacked] of [
    [1024, KIB, 4, 3, 1],
    [64, KIB, 1.5, 2.5, null],
    [1024, 100, 7, null, null],
  ] as const) {
    console.log(`\nAcknowledged sends/s, ${bytes} bytes, ${inFlight} in flight`);
    const samples = await interleaved(rounds, [...NAMES, "packed"], async (name) =>
      name === "packed"
        ? PACKED * (await run("NATS", inFlight / PACKED, bytes * PACKED)).rate
        : (await run(name, inFlight, bytes)).rate,
    );
    const rates = showAll(samples);
    const packed = show(`NATS, with ${PACKED} records packed in a message`, samples("packed"));
    checkTarget("OrdoMQ / NATS", rates.OrdoMQ / rates.NATS, "at least", overNats);
    if (overRabbit !== null) checkTarget("OrdoMQ / RabbitMQ", rates.OrdoMQ / rates.RabbitMQ, "at least", overRabbit);
    if (overPacked !== null) checkTarget("OrdoMQ / packed NATS", rates.OrdoMQ / packed, "at least", overPacked);
  }
  console.log("\np50 in ms, 1 in flight");
  const p50 = showAll(
    await interleaved(rounds, NAMES, async (name) => (await run(name, 1, KIB)).latencies.percentiles.p50),
  );
  checkTarget("OrdoMQ / RabbitMQ", p50.OrdoMQ / p50.RabbitMQ, "at most", 1);
}

/** Each body begins with the time at which its send was due, so a stall counts against every send that it delays. */
async function sendToHandler(topic: BenchTopic): Promise<LatencyHistogram> {
  const latencies = new LatencyHistogram();
  let handled = 0;
  const unsubscribe = await topic.subscribe(({ buffer, byteOffset }) => {
    const dueAtMs = new DataView(buffer, byteOffset).getFloat64(0);
    if (++handled > STEADY.warmUpMessages) latencies.record(performance.now() - dueAtMs);
  });
  const filler = randomBytes(KIB);
  const send = (n: number, dueAtMs: number): Promise<unknown> => {
    const body = Buffer.from(filler);
    body.writeDoubleBE(dueAtMs);
    return topic.send(n, body);
  };
  await finished(new LoadGenerator(send, { rate: STEADY.perSecond }, STEADY.messages));
  await eventually("every message is handled", () => Promise.resolve(handled >= STEADY.messages), 10);
  await unsubscribe();
  return latencies;
}

export async function compareLatencies(compared: ComparedClusters, rounds: number): Promise<void> {
  const samples = await interleaved(rounds, NAMES, (name) => compared.on(name, sendToHandler));
  console.log(`\np50 in ms from send to handler, at ${STEADY.perSecond} sends/s`);
  showAll((name) => samples(name).map(({ percentiles }) => percentiles.p50));
  console.log(`\np99 in ms from send to handler, at ${STEADY.perSecond} sends/s`);
  const p99 = showAll((name) => samples(name).map(({ percentiles }) => percentiles.p99));
  checkTarget("OrdoMQ / RabbitMQ", p99.OrdoMQ / p99.RabbitMQ, "at most", 1);
}

export async function compareDrains(compared: ComparedClusters, rounds: number): Promise<void> {
  console.log("\nMessages/s drained from a backlog, in order, with acks");
  const rates = showAll(await interleaved(rounds, NAMES, (name) => compared.on(name, fillAndDrain)));
  checkTarget("OrdoMQ / NATS", rates.OrdoMQ / rates.NATS, "at least", 4);
}

export async function compareKills(compared: ComparedClusters, rounds: number): Promise<void> {
  console.log("\nOutage in ms, kill -9 of the leader");
  const outages = showAll(
    await interleaved(2 * rounds, NAMES, (name) => compared.on(name, (topic) => outageAfter("SIGKILL", topic))),
  );
  checkTarget("OrdoMQ / RabbitMQ", outages.OrdoMQ / outages.RabbitMQ, "at most", 0.2);
}

export async function outageAfter(signal: NodeJS.Signals, topic: BenchTopic): Promise<number> {
  const leader = await topic.leader();
  const ms = await outageMs(topic, () => leader.signal(signal));
  await leader.restart();
  await topic.waitUntilInSync();
  return ms;
}
