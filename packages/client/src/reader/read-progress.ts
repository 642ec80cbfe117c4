/** How far the application has read in each queue of a topic, and the cursor that stands for that. */
import { type FetchPosition, invalid, LIMITS, quoted } from "@ordomq/protocol";
import { z } from "zod";

const count = z.int().min(0);
const queueSchema = z.tuple([count.max(LIMITS.queuesPerShard - 1), count, count]);
/** Applications store cursors, so every later release must read this form. Its first member is its version. */
const cursorSchema = z.tuple([z.literal(1), z.string(), z.array(z.tuple([z.string(), z.array(queueSchema)]))]);

/** A queue that has no position here is read from its beginning. */
export class ReadProgress {
  readonly #topic: string;
  readonly #byBrokerGroup = new Map<string, Map<number, FetchPosition>>();

  constructor(topic: string, cursor: string | undefined) {
    this.#topic = topic;
    for (const [brokerName, queues] of cursor === undefined ? [] : parseCursor(topic, cursor))
      for (const [queueId, generation, offset] of queues) this.set(brokerName, queueId, { generation, offset });
  }

  get brokerGroups(): ReadonlyMap<string, ReadonlyMap<number, FetchPosition>> {
    return this.#byBrokerGroup;
  }

  get cursor(): string {
    const brokerGroups = [...this.#byBrokerGroup].map(([brokerName, queues]) => [
      brokerName,
      [...queues].map(([queueId, { generation, offset }]) => [queueId, generation, offset]),
    ]);
    return Buffer.from(JSON.stringify([1, this.#topic, brokerGroups])).toString("base64url");
  }

  get(brokerName: string, queueId: number): FetchPosition | undefined {
    return this.#byBrokerGroup.get(brokerName)?.get(queueId);
  }

  set(brokerName: string, queueId: number, next: FetchPosition | undefined): void {
    if (next === undefined) return;
    const queues = this.#byBrokerGroup.get(brokerName) ?? new Map<number, FetchPosition>();
    this.#byBrokerGroup.set(brokerName, queues.set(queueId, next));
  }
}

function parseCursor(topic: string, cursor: string): z.infer<typeof cursorSchema>[2] {
  let parsed: z.infer<typeof cursorSchema>;
  try {
    parsed = cursorSchema.parse(JSON.parse(Buffer.from(cursor, "base64url").toString()));
  } catch {
    throw invalid(`cursor must be the cursor of a topic's reader, not ${quoted(cursor)}`);
  }
  const [, itsTopic, brokerGroups] = parsed;
  if (itsTopic !== topic) throw invalid(`the cursor belongs to topic ${quoted(itsTopic)}, not to ${topic}`);
  return brokerGroups;
}
