/**
 * This script offers a broker group ten times its sustainable load, from 1,000 clients. docs/performance.md describes
 * the method.
 */
import { readFileSync } from "node:fs";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type Client, connect, type Producer } from "ordomq";
import { OrdoMQ } from "./clusters/ordomq.js";
import { KIB, sendFor } from "./measures.js";
import { beginBenchmark } from "./setup.js";

const CLIENTS = 1000;
const FACTOR = 10;
const FLOOD_MS = 60_000;
const BODY_BYTES = 4 * KIB;
/** A client holds this many unacknowledged sends at most, and drops what comes due meanwhile. */
const CLIENT_BACKLOG = 256;
const SEND_DEADLINE_MS = 180_000;
const MEASURE_MS = 5000;
const READ_IDLE_TIMEOUT_MS = 20_000;
/** `growth` compares the peak of the flood's last third with the peak before it. */
const BOUNDS = { megabytes: 700, growth: 1.2 } as const;
const TOPIC = "flood";

/** One client. It numbers its messages from 0, under an order key of its own. */
class Sender {
  readonly #producer: Producer;
  readonly #orderKey: string;
  sent = 0;
  dropped = 0;
  acknowledged = 0;
  failed = 0;
  /** One past the highest number that was acknowledged. */
  acknowledgedEnd = 0;
  /** The number of messages that were read back in the right order. */
  found = 0;

  constructor(client: Client, id: number) {
    this.#producer = client.producer({ order: "strict", deadlineMs: SEND_DEADLINE_MS });
    this.#orderKey = String(id);
  }

  get backlog(): number {
    return this.sent - this.acknowledged - this.failed;
  }

  offerUpTo(due: number): void {
    while (this.sent + this.dropped < due && this.backlog < CLIENT_BACKLOG) void this.send();
    this.dropped = Math.max(this.dropped, due - this.sent);
  }

  async send(): Promise<void> {
    const serial = this.sent++;
    body.writeUInt32BE(serial);
    try {
      await this.#producer.send({ topic: TOPIC, orderKey: this.#orderKey, body });
      this.acknowledged++;
      this.acknowledgedEnd = Math.max(this.acknowledgedEnd, serial + 1);
    } catch {
      this.failed++;
    }
  }
}

async function flood(perSecond: number): Promise<void> {
  const startMs = performance.now();
  for (let elapsedMs = 0; elapsedMs < FLOOD_MS; await sleep(100)) {
    elapsedMs = Math.min(FLOOD_MS, performance.now() - startMs);
    for (const [id, sender] of senders.entries()) {
      sender.offerUpTo(Math.ceil((perSecond * elapsedMs) / 1000 / CLIENTS));
      if (id % 50 === 0) await nextTurn();
    }
  }
}

/**
 * Returns the largest broker's resident megabytes. It reads /proc, because forking `ps` from a process that holds
 * gigabytes of sends would slow the load.
 */
function largestBroker(): number {
  const sizes = cluster.brokers.map(({ pid }) => /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8")));
  return (Math.max(...sizes.map((size) => Number(size?.[1]))) * KIB) / 1e6;
}

/** Returns how many messages were out of order. */
async function readBack(): Promise<number> {
  const stored = (await client.admin.topicStatus({ topic: TOPIC })).reduce((sum, { maxOffset }) => sum + maxOffset, 0);
  let [read, misplaced, lastReadAtMs] = [0, 0, performance.now()];
  const consumer = await client.pushConsumer(
    { group: "audit", topic: TOPIC, orderly: true, from: "first" },
    (message) => {
      const sender = senders[Number(message.orderKey)];
      if (sender?.found === message.body.readUInt32BE()) sender.found++;
      else misplaced++;
      read++;
      lastReadAtMs = performance.now();
    },
  );
  const reading = (): boolean => read < stored && performance.now() < lastReadAtMs + READ_IDLE_TIMEOUT_MS;
  while (reading()) await sleep(100);
  await consumer.close();
  return misplaced;
}

const total = (count: (sender: Sender) => number): number => senders.reduce((sum, sender) => sum + count(sender), 0);
const termNow = async (): Promise<number> =>
  Math.max(...(await client.admin.clusterList()).map(({ term }) => term ?? 0));

const body = Buffer.alloc(BODY_BYTES);
const group = await OrdoMQ.start(beginBenchmark());
const { cluster, client } = group;
const topic = await group.open("measure");
await sendFor(MEASURE_MS / 2, topic, 1024, BODY_BYTES);
const sustainable = Math.round((await sendFor(MEASURE_MS, topic, 1024, BODY_BYTES)).rate);
console.log(`Sustainable: ${sustainable} sends/s of ${BODY_BYTES} bytes`);

await client.admin.createTopic({ topic: TOPIC, queues: 8, order: "strict" });
const termBefore = await termNow();
const clients: Client[] = [];
const senders: Sender[] = [];
while (senders.length < CLIENTS) {
  const joining = await Promise.all(
    Array.from({ length: 20 }, () => connect({ nameServers: cluster.nameServerAddresses })),
  );
  for (const each of joining) senders.push(new Sender(each, clients.push(each) - 1));
  await Promise.all(senders.slice(-joining.length).map((sender) => sender.send()));
}
console.log(`${total(({ acknowledged }) => acknowledged)} clients connected: ${largestBroker().toFixed(0)} MB`);

const floodAtMs = performance.now();
const samples: { readonly atMs: number; readonly megabytes: number }[] = [];
const sampler = setInterval(
  () => samples.push({ atMs: performance.now() - floodAtMs, megabytes: largestBroker() }),
  1000,
);
const reporter = setInterval(() => {
  const { atMs = 0, megabytes = 0 } = samples.at(-1) ?? {};
  console.log(
    `${(atMs / 1000).toFixed(0).padStart(4)} s ${megabytes.toFixed(0).padStart(5)} MB ${total(({ acknowledged }) => acknowledged)} acknowledged`,
  );
}, 10_000);
await flood(FACTOR * sustainable);
const inTime = total(({ acknowledged }) => acknowledged) - CLIENTS;
while (total(({ backlog }) => backlog) > 0) await sleep(100);
clearInterval(sampler);
clearInterval(reporter);
await Promise.all(clients.map((each) => each.close()));
await group.waitUntilInSync();
const termAfter = await termNow();
const misplaced = await readBack();
await group.stop();

/**
 * Returns the peak memory between two fractions of the overload's duration. Without a sample it returns NaN, which
 * fails every bound.
 */
const peak = (from: number, to: number): number =>
  Math.round(
    Math.max(
      0,
      ...samples.flatMap(({ atMs, megabytes }) => (atMs >= from * FLOOD_MS && atMs < to * FLOOD_MS ? megabytes : [])),
    ),
  ) || NaN;
const shares = senders.map(({ acknowledged }) => acknowledged);
const missing = total(({ acknowledgedEnd, found }) => Math.max(0, acknowledgedEnd - found));
console.log(
  `Offered ${total(({ sent, dropped }) => sent + dropped)}, of which full clients dropped ${total(({ dropped }) => dropped)}`,
);
console.log(
  `Acknowledged ${total(({ acknowledged }) => acknowledged)}, at ${Math.round((inTime * 1000) / FLOOD_MS)} a second; ${total(({ failed }) => failed)} failed`,
);
console.log(`Acknowledged for one client: ${Math.min(...shares)} to ${Math.max(...shares)}`);
const checks = [
  [termAfter === termBefore, `the term stays: ${termBefore}, then ${termAfter}`],
  [Math.min(...shares) > 1, "every client is served"],
  [missing === 0 && misplaced === 0, `all is stored in order: ${missing} missing, ${misplaced} out of place`],
  [peak(0, Infinity) < BOUNDS.megabytes, `under ${BOUNDS.megabytes} MB: ${peak(0, Infinity)}`],
  [peak(2 / 3, 1) <= BOUNDS.growth * peak(0, 2 / 3), `memory levels off: ${peak(0, 2 / 3)} MB, then ${peak(2 / 3, 1)}`],
] as const;
for (const [met, text] of checks) console.log(`${met ? "met   " : "MISSED"}  ${text}`);
if (checks.some(([met]) => !met)) process.exitCode = 1;
