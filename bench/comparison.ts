/**
 * This module runs the same loads against OrdoMQ, NATS JetStream and a RabbitMQ quorum queue, and compares the results.
 */
import { join } from "node:path";
import type { Load } from "../packages/cli/src/bench/load.js";
import type { Channel, Contender } from "./contenders/contender.js";
import { startNats } from "./contenders/nats.js";
import { OrdoMQ } from "./contenders/ordomq.js";
import { startRabbitMQ } from "./contenders/rabbitmq.js";
import { finished, KIB, outageMs, ROUND_MS, sendFor, startLoad } from "./measures.js";
import { interleaved, judge, show } from "./report.js";

const NAMES = ["OrdoMQ", "NATS", "RabbitMQ"] as const;
const PACKED = 64;
const WARM_UP_MS = 500;
const BACKLOG = 150_000;

type Name = (typeof NAMES)[number];

export interface Field {
  /** Runs `use` on a new topic of the named cluster. */
  on<T>(name: Name, use: (channel: Channel) => Promise<T>): Promise<T>;
  stop(): Promise<void>;
}

export async function startField(directory: string): Promise<Field> {
  const contenders: Record<Name, Contender> = {
    RabbitMQ: await startRabbitMQ(join(directory, "rabbitmq")),
    NATS: await startNats(join(directory, "nats")),
    OrdoMQ: await OrdoMQ.start(join(directory, "ordomq")),
  };
  for (const name of NAMES) console.log(contenders[name].versions);
  console.log(
    "An ack is an fsync on a majority in OrdoMQ and RabbitMQ. In NATS it is a write on a majority, with no fsync.",
  );
  let topics = 0;
  const field: Field = {
    async on(name, use) {
      const channel = await contenders[name].open(`bench${topics++}`);
      const result = await use(channel);
      await channel.close();
      return result;
    },
    stop: () => Promise.all(NAMES.map((name) => contenders[name].stop())).then(() => {}),
  };
  for (const name of NAMES) await field.on(name, (channel) => sendFor(ROUND_MS, channel, 1024));
  return field;
}

function showAll(samples: (name: Name) => number[]): Record<Name, number> {
  return {
    OrdoMQ: show("OrdoMQ", samples("OrdoMQ")),
    NATS: show("NATS", samples("NATS")),
    RabbitMQ: show("RabbitMQ", samples("RabbitMQ")),
  };
}

export async function compareSends(field: Field, rounds: number): Promise<void> {
  const run = (name: Name, inFlight: number, bytes: number): Promise<Load> =>
    field.on(name, async (channel) => {
      await sendFor(WARM_UP_MS, channel, inFlight, bytes);
      return sendFor(ROUND_MS, channel, inFlight, bytes);
    });
  for (const [inFlight, bytes, overNats, overRabbit] of [
    [1024, KIB, 2, 3],
    [64, KIB, 1, 2],
    [1024, 100, 4, null],
  ] as const) {
    console.log(`\nAcknowledged sends/s, ${bytes} bytes, ${inFlight} in flight`);
    const samples = await interleaved(rounds, [...NAMES, "packed"], async (name) =>
      name === "packed"
        ? PACKED * (await run("NATS", inFlight / PACKED, bytes * PACKED)).rate
        : (await run(name, inFlight, bytes)).rate,
    );
    const rates = showAll(samples);
    show(`NATS, with ${PACKED} records packed in a message`, samples("packed"));
    judge("OrdoMQ / NATS", rates.OrdoMQ / rates.NATS, "at least", overNats);
    if (overRabbit !== null) judge("OrdoMQ / RabbitMQ", rates.OrdoMQ / rates.RabbitMQ, "at least", overRabbit);
  }
  console.log("\np50 in ms, 1 in flight");
  const p50 = showAll(
    await interleaved(rounds, NAMES, async (name) => (await run(name, 1, KIB)).meter.percentiles.p50),
  );
  judge("OrdoMQ / RabbitMQ", p50.OrdoMQ / p50.RabbitMQ, "at most", 1);
}

async function drainRate(channel: Channel): Promise<number> {
  await finished(startLoad(channel, 1024, KIB, BACKLOG));
  const startedAtMs = performance.now();
  await channel.drain(BACKLOG);
  return (BACKLOG * 1000) / (performance.now() - startedAtMs);
}

export async function compareDrains(field: Field, rounds: number): Promise<void> {
  console.log("\nMessages/s drained from a backlog, in order, with acks");
  const rates = showAll(await interleaved(rounds, NAMES, (name) => field.on(name, drainRate)));
  judge("OrdoMQ / NATS", rates.OrdoMQ / rates.NATS, "at least", 2);
}

export async function compareKills(field: Field, rounds: number): Promise<void> {
  console.log("\nOutage in ms, kill -9 of the leader");
  const outages = showAll(
    await interleaved(2 * rounds, NAMES, (name) => field.on(name, (channel) => outageAfter("SIGKILL", channel))),
  );
  judge("OrdoMQ / RabbitMQ", outages.OrdoMQ / outages.RabbitMQ, "at most", 1);
}

export async function outageAfter(signal: NodeJS.Signals, channel: Channel): Promise<number> {
  const leader = await channel.leader();
  const ms = await outageMs(channel, () => leader.signal(signal));
  await leader.restart();
  await channel.whole();
  return ms;
}
