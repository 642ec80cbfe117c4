/** This module delivers one burst of messages to many orderly consumer groups, and checks what each of them gets. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "ordomq";
import { KEYS } from "./clusters/bench-cluster.js";
import { type OrdoMQ, withBrokerGroup } from "./clusters/ordomq.js";
import { highWaterMegabytes } from "./measures.js";
import { checkTarget, interleaved, show } from "./report.js";
import type { BenchOptions } from "./setup.js";

const TOPIC = "burst";
const BURST = 6000;
const BODY_BYTES = 100;
const JOINING_AT_ONCE = 50;
const CLOSE_TIMEOUT_MS = 15_000;

export interface BurstResult {
  readonly joinSeconds: number;
  /** The time from the first send until every handler has had every message, or until the wait ended. */
  readonly seconds: number;
  readonly missing: number;
  readonly outOfOrder: number;
  readonly repeated: number;
}

/** Counts the deliveries to all consumer groups. Message `n` is number `n / KEYS` of the order key `n % KEYS`. */
class Deliveries {
  inOrder = 0;
  outOfOrder = 0;
  repeated = 0;
  lastAtMs = NaN;

  async subscribe(client: Client, group: string, expected: number): Promise<void> {
    const nextOfKey = new Uint8Array(KEYS);
    await client.pushConsumer({ group, topic: TOPIC, orderly: true }, ({ body }) => {
      const n = body.readUInt32BE();
      const key = n % KEYS;
      const place = Math.floor(n / KEYS);
      const next = nextOfKey[key] ?? 0;
      if (place > next) this.outOfOrder++;
      else if (place < next) this.repeated++;
      else {
        nextOfKey[key] = next + 1;
        if (++this.inOrder === expected) this.lastAtMs = performance.now();
      }
    });
  }
}

/** Subscribes `count` consumer groups from one client, sends the burst, and waits up to `timeoutMs` for its delivery. */
export async function deliverBurst(brokerGroup: OrdoMQ, count: number, timeoutMs: number): Promise<BurstResult> {
  const topic = await brokerGroup.open(TOPIC);
  const client = await connect({ nameServers: brokerGroup.cluster.nameServerAddresses });
  const deliveries = new Deliveries();
  const expected = count * BURST;
  try {
    const joiningAtMs = performance.now();
    let joined = 0;
    const joinNext = async (): Promise<void> => {
      while (joined < count) await deliveries.subscribe(client, `group${joined++}`, expected);
    };
    await Promise.all(Array.from({ length: JOINING_AT_ONCE }, joinNext));
    const sentAtMs = performance.now();
    const sends = Array.from({ length: BURST }, (_, n) => {
      const body = Buffer.alloc(BODY_BYTES);
      body.writeUInt32BE(n);
      return topic.send(n, body);
    });
    await Promise.all(sends);
    while (deliveries.inOrder < expected && performance.now() < sentAtMs + timeoutMs) await sleep(50);
    return {
      joinSeconds: (sentAtMs - joiningAtMs) / 1000,
      seconds: ((deliveries.lastAtMs || performance.now()) - sentAtMs) / 1000,
      missing: expected - deliveries.inOrder,
      outOfOrder: deliveries.outOfOrder,
      repeated: deliveries.repeated,
    };
  } finally {
    // A broker group that is overwhelmed may never commit the last acks.
    await Promise.race([client.close(), sleep(CLOSE_TIMEOUT_MS, null, { ref: false })]);
  }
}

export async function manyConsumerGroups(directory: string, options: BenchOptions): Promise<void> {
  const run = (count: number): Promise<BurstResult & { elections: number; megabytes: number }> =>
    withBrokerGroup(join(directory, "groups"), {}, async (brokerGroup) => {
      await brokerGroup.waitUntilInSync();
      const term = await brokerGroup.term();
      const result = await deliverBurst(brokerGroup, count, options.groupsSeconds * 1000);
      const megabytes = highWaterMegabytes(brokerGroup.cluster);
      return { ...result, megabytes, elections: await brokerGroup.electionsSince(term) };
    });
  const [few, many] = [Math.round(options.groups / 10), options.groups];
  console.log(`\nA burst of ${BURST} messages to ${many} orderly consumer groups`);
  const baseline = (await interleaved(Math.min(options.rounds, 3), ["few"], () => run(few)))("few");
  const fewSeconds = show(
    `seconds for ${few} consumer groups`,
    baseline.map(({ seconds }) => seconds),
  );
  const result = await run(many);
  const total = (field: "missing" | "outOfOrder" | "repeated" | "elections"): number =>
    [...baseline, result].reduce((sum, each) => sum + each[field], 0);
  show(`seconds for ${many} consumer groups`, [result.seconds]);
  checkTarget("their ratio", total("missing") > 0 ? Infinity : result.seconds / fewSeconds, "at most", 12);
  show("seconds for them to subscribe", [result.joinSeconds]);
  checkTarget("elections", total("elections"), "at most", 0);
  checkTarget("messages not delivered", total("missing"), "at most", 0);
  checkTarget("messages out of order", total("outOfOrder"), "at most", 0);
  show("messages delivered again", [total("repeated")]);
  checkTarget("MB, the largest broker at its peak", result.megabytes, "at most", 400);
}
