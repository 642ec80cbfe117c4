/** Schedules RocketMQ's pending delayed messages on OrdoMQ, each for the time at which it was due. */
import { createHash } from "node:crypto";
import { type Delay, LIMITS, PENDING_NUMBERS } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import type { MigrationContext } from "../copy/context.js";
import { QUEUES_AT_ONCE } from "../copy/follower.js";
import type { QueueCopy } from "../copy/queue-copy.js";
import type { TopicCopy } from "../copy/topic-copy.js";
import { addressOf } from "../copy/translator.js";
import { type DelayLine, readPending } from "./delay-queues.js";

interface Batch {
  readonly queueMapId: string;
  readonly records: Buffer[];
  readonly delays: Delay[];
}

/** Resolves with their number. It may be repeated, since each gets the same pending id again, which is stored once. */
export async function copyDelayed(
  context: MigrationContext,
  topics: ReadonlyMap<string, TopicCopy>,
  line: DelayLine,
): Promise<number> {
  const { source, translator, journal, warn } = context;
  const batches = new Map<QueueCopy, Batch>();
  let [count, bytes] = [0, 0];
  const flush = async (): Promise<void> => {
    await mapConcurrently([...batches], QUEUES_AT_ONCE, ([{ target }, { queueMapId, records, delays }]) =>
      journal
        .sessionOn(target.brokerName)
        .append({ topic: target.topic, queueMapId, queueId: target.queueId }, records, delays),
    );
    batches.clear();
    bytes = 0;
  };
  for await (const { queue, delayMs, messages } of readPending(source, line)) {
    for (const message of messages) {
      const topic = topics.get(message.properties.get("REAL_TOPIC") ?? "");
      if (topic === undefined) continue;
      const address = addressOf(queue, message.queueOffset);
      const destination = topic.queueOf(queue.brokerName, Number(message.properties.get("REAL_QID")));
      if (destination === undefined) {
        warn(`the delayed message ${address} is not copied, since topic ${topic.entry.name} no longer has its queue`);
        continue;
      }
      const pendingNumber = createHash("sha256").update(address).digest().readUIntBE(0, 6) % PENDING_NUMBERS;
      const record = await translator.recordOf(queue, message, {}, pendingNumber);
      if (record === null) continue;
      const batch = batches.get(destination) ?? { queueMapId: topic.queueMapId, records: [], delays: [] };
      batches.set(destination, batch);
      batch.delays.push({ by: { $case: "atMs", value: message.storedAtMs + delayMs } });
      count++;
      bytes += record.length;
      if (batch.records.push(record) === LIMITS.batchMessages || bytes >= LIMITS.batchBytes) await flush();
    }
  }
  await flush();
  return count;
}
