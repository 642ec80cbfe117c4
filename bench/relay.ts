/** This module compares plain sends with a relay, which consumes one topic and emits each message to another. */
import { join } from "node:path";
import type { Client } from "ordomq";
import { eventually, QUEUES } from "./clusters/bench-cluster.js";
import { withBrokerGroup } from "./clusters/ordomq.js";
import { BACKLOG, finished, KIB, startLoad } from "./measures.js";
import { checkTarget, show, showPair } from "./report.js";
import type { BenchOptions } from "./setup.js";

const SENDS = "plain sends, 1,024 in flight";
const RELAY = "a relay with emit";
const THROUGH_OUTBOX = "the same with dedup keys, through the outbox";

/** Returns the messages per second from the start of a new consumer group until all that it emits is in its topic. */
async function relayRate(client: Client, source: string, target: string, dedup: boolean): Promise<number> {
  await client.admin.createTopic({ topic: target, queues: QUEUES, order: "strict" });
  const startedAtMs = performance.now();
  let left = BACKLOG;
  let onHandled: () => void;
  const handled = new Promise<void>((resolve) => (onHandled = resolve));
  const consumer = await client.pushConsumer({ group: target, topic: source }, (message, { emit }) => {
    const { orderKey, body, messageId } = message;
    emit({ topic: target, orderKey, body, dedupKey: dedup ? messageId : undefined });
    if (--left === 0) onHandled();
  });
  await handled;
  await consumer.close();
  const isStored = async (): Promise<boolean> => {
    const queues = await client.admin.topicStatus({ topic: target });
    return queues.reduce((sum, { maxOffset }) => sum + maxOffset, 0) === BACKLOG;
  };
  await eventually("every message is stored once", isStored, 10);
  return (BACKLOG * 1000) / (performance.now() - startedAtMs);
}

/** Each round times the sends that fill a new topic, and then the relays that empty it. */
export function relay(directory: string, { rounds }: BenchOptions): Promise<void> {
  return withBrokerGroup(join(directory, "relay"), {}, async (group) => {
    const samples: Record<string, number[]> = { [SENDS]: [], [RELAY]: [], [THROUGH_OUTBOX]: [] };
    for (let round = 0; round <= rounds; round++) {
      const source = `source${round}`;
      const topic = await group.open(source);
      samples[SENDS]?.push((await finished(startLoad(topic, 1024, KIB, BACKLOG))).rate);
      await topic.close();
      samples[RELAY]?.push(await relayRate(group.client, source, `plain${round}`, false));
      samples[THROUGH_OUTBOX]?.push(await relayRate(group.client, source, `dedup${round}`, true));
    }
    // A new process is slow until its code has been compiled, so the first round does not count.
    const measured = (name: string): number[] => samples[name]?.slice(1) ?? [];
    checkTarget("their ratio", showPair("Messages/s, 1 KiB", [SENDS, RELAY], measured), "at least", 1 / 3);
    show(THROUGH_OUTBOX, measured(THROUGH_OUTBOX));
  });
}
