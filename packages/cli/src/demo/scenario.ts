/** This module runs the failover scenario of `ordo demo` on a local cluster. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Producer } from "@ordomq/client";
import { type LocalCluster, poll } from "@ordomq/local-cluster";
import { messageOf } from "@ordomq/protocol";
import { CliError, pluralize, printLine } from "@ordomq/terminal";
import { type AuditResult, DeliveryAudit, type DemoEvent } from "./audit.js";

const TOPIC = "orders";
/** The stream is paced to last about this long, so that the kill falls in the middle of steady traffic. */
const STREAM_MS = 3000;
const WAIT_TIMEOUT_MS = 30_000;

export interface DemoResult extends AuditResult {
  /** The time from the kill to the first acknowledgement of a send that began after it, or null if there was none. */
  readonly outageMs: number | null;
  readonly firstFailure: string | null;
}

/** Streams the events, kills the leader half way, restarts it, and audits what a consumer got. */
export async function runScenario(
  cluster: LocalCluster,
  client: Client,
  events: readonly DemoEvent[],
): Promise<DemoResult> {
  await client.admin.createTopic({ topic: TOPIC, queues: 8, order: "strict" });
  const keys = new Set(events.map(({ orderKey }) => orderKey));
  const audit = new DeliveryAudit(events);
  const unfinishedKeys = new Set(keys);
  let deliveries = 0;
  const consumer = await client.pushConsumer(
    { group: "demo", topic: TOPIC, orderly: true, from: "first" },
    (message) => {
      deliveries++;
      if (message.tag === "end") unfinishedKeys.delete(message.orderKey ?? "");
      else audit.received(Number(message.properties.position), message);
    },
  );

  const leader = await cluster.leader(client);
  printLine(
    `${leader.name} is the leader. Sending ${pluralize(events.length, "message")} on ${pluralize(keys.size, "key")}, without awaiting them.`,
  );
  const producer = client.producer({ order: "strict" });
  const killAt = Math.floor(events.length / 2);
  let killedAtMs = 0;
  let outageMs: number | null = null;
  let firstFailure: string | null = null;
  await stream(producer, events, async (position, { orderKey, body }) => {
    if (position === killAt) {
      printLine(`kill -9 ${leader.pid} (${leader.name}), after ${pluralize(position, "message")}.`);
      killedAtMs = performance.now();
      leader.signal("SIGKILL");
    }
    try {
      await producer.send({ topic: TOPIC, orderKey, body, properties: { position: String(position) } });
      if (position >= killAt) outageMs ??= performance.now() - killedAtMs;
      audit.acknowledged(position);
    } catch (error) {
      firstFailure ??= `message ${position + 1}: ${messageOf(error)}`;
      audit.failed();
    }
  });

  await leader.exit;
  printLine(`${(await cluster.leader(client)).name} has taken over. Restarting ${leader.name}.`);
  await cluster.start([leader]);
  // Each key gets an end marker. Once that has arrived, so has every message stored for the key, even a duplicate.
  for (const orderKey of keys) await producer.resume(TOPIC, orderKey);
  await Promise.all([...keys].map((orderKey) => producer.send({ topic: TOPIC, orderKey, tag: "end", body: "" })));
  for (let seen = -1; unfinishedKeys.size > 0 && seen < deliveries;) {
    seen = deliveries;
    await poll(WAIT_TIMEOUT_MS, () => unfinishedKeys.size === 0);
  }
  await consumer.close();
  await awaitCatchUp(client, leader.name);
  printLine(`${leader.name} is back as a follower, and has caught up.`);
  return { ...audit.result, outageMs, firstFailure };
}

async function stream(
  producer: Producer,
  events: readonly DemoEvent[],
  send: (position: number, event: DemoEvent) => Promise<void>,
): Promise<void> {
  const startedAtMs = performance.now();
  const gapMs = Math.min(10, STREAM_MS / events.length);
  for (const [position, event] of events.entries()) {
    const earlyMs = startedAtMs + position * gapMs - performance.now();
    if (earlyMs > 0 || position % 1000 === 0) await sleep(Math.max(0, earlyMs));
    await producer.ready();
    void send(position, event);
  }
  await producer.flush();
}

async function awaitCatchUp({ admin }: Client, nodeId: string): Promise<void> {
  const target = Math.max(...(await admin.clusterList()).map(({ commitIndex }) => commitIndex ?? 0));
  const caughtUp = async (): Promise<boolean> =>
    (await admin.clusterList()).some(
      (node) => node.nodeId === nodeId && node.role === "follower" && (node.commitIndex ?? 0) >= target,
    );
  if (!(await poll(WAIT_TIMEOUT_MS, caughtUp))) throw new CliError(`${nodeId} did not catch up after its restart`);
}
