/** This module measures how long a client's lone sends take while another client floods the same broker group. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { QUEUES } from "./clusters/bench-cluster.js";
import { type MessageMaker, type OrdoMQ, withBrokerGroup } from "./clusters/ordomq.js";
import { deliverBurst } from "./consumer-groups.js";
import { highWaterMegabytes, KIB, sendFor } from "./measures.js";
import { withDedupKey, withManyKeys } from "./messages.js";
import { checkTarget, show } from "./report.js";
import { withSender } from "./sender-process.js";
import type { BenchOptions } from "./setup.js";

const TOPIC = "bystander";
const SMALL_BYTES = 100;
const ALONE_MS = 1500;

interface Flood {
  readonly title: string;
  /** Runs the flood to its end, and prints what the flooding client achieved. */
  run(group: OrdoMQ, options: BenchOptions): Promise<void>;
}

function floodOfSends(title: string, inFlight: number, bytes: number, queues: number, messageOf?: MessageMaker): Flood {
  return {
    title,
    async run(group, { floodSeconds }): Promise<void> {
      const topic = await group.open("flood", queues, messageOf);
      show("the flood's sends/s", [(await sendFor(floodSeconds * 1000, topic, inFlight, bytes)).rate]);
    },
  };
}

const FLOODS: Readonly<Record<string, Flood>> = {
  groups: {
    title: "a burst to many consumer groups",
    async run(group, { groups, groupsSeconds }): Promise<void> {
      const { seconds, missing } = await deliverBurst(group, groups, groupsSeconds * 1000);
      show(`seconds for ${groups} consumer groups`, [seconds]);
      checkTarget("messages not delivered in order", missing, "at most", 0);
    },
  },
  dedup: floodOfSends("sends that each have a dedupKey", 1024, KIB, QUEUES, withDedupKey),
  keys: floodOfSends("sends that each have 64 keys", 1024, SMALL_BYTES, QUEUES, withManyKeys),
  queues: floodOfSends("sends to 1,000 queues", 1024, KIB, 1000),
  large: floodOfSends("sends of 4 MiB", 8, 4 * KIB * KIB, QUEUES),
};

export const FLOOD_NAMES = Object.keys(FLOODS);

async function besideFlood(group: OrdoMQ, flood: Flood, options: BenchOptions): Promise<void> {
  await group.client.admin.createTopic({ topic: TOPIC, queues: QUEUES, order: "strict" });
  const address = group.cluster.nameServerAddresses.join(";");
  await withSender({ client: "sdk", address, topic: TOPIC }, async (sender) => {
    // The first sends warm the new processes up.
    await sender.sendDuring(1, SMALL_BYTES, () => sleep(ALONE_MS));
    const alone = await sender.sendDuring(1, SMALL_BYTES, () => sleep(ALONE_MS));
    const term = await group.term();
    const beside = await sender.sendDuring(1, SMALL_BYTES, () => flood.run(group, options));
    show("p50 in ms, alone", [alone.p50]);
    show("p50 in ms, beside the flood", [beside.p50]);
    show("their ratio", [beside.p50 / alone.p50]);
    checkTarget("the worst send in ms", beside.max, "at most", 500);
    checkTarget("elections", await group.electionsSince(term), "at most", 0);
    show("MB, the largest broker at its peak", [highWaterMegabytes(group.cluster)]);
  });
}

/** Each flood has a new broker group, so that none inherits the index work that another has left. */
export async function bystander(directory: string, options: BenchOptions): Promise<void> {
  for (const [name, flood] of Object.entries(FLOODS)) {
    if (!options.floods.includes(name)) continue;
    console.log(`\nA bystander's sends beside ${flood.title}`);
    await withBrokerGroup(join(directory, "bystander"), {}, (group) => besideFlood(group, flood, options));
  }
}
