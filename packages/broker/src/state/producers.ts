/**
 * Stores each producer's batches once and in order.
 *
 * A producer numbers its messages on each queue and never reuses a number. A batch is stored only if it starts at the
 * next number. A repeat gets the first receipt, and a batch after a missing one is refused. A seal moves the next number
 * past all that the producer has used, so that no attempt still on its way can be stored afterwards.
 */
import { type LaneState, LIMITS, type ProducerSession, type SealLane, type StoreBatch } from "@ordomq/protocol";
import { type Refused, refused, type Result } from "./result.js";

type LaneName = Pick<StoreBatch, "sessionId" | "topic" | "layoutId" | "queueId">;

export class Producers {
  readonly #sessions = new Map<string, Map<string, LaneState>>();

  #lanes = 0;

  constructor(sessions: readonly ProducerSession[]) {
    for (const { sessionId, lanes } of sessions) {
      this.#sessions.set(sessionId, new Map(lanes.map((lane) => [lane.key, lane])));
      this.#lanes += lanes.length;
    }
  }

  get size(): number {
    return this.#sessions.size;
  }

  /** Of all sessions. */
  get lanes(): number {
    return this.#lanes;
  }

  has(sessionId: string): boolean {
    return this.#sessions.has(sessionId);
  }

  ids(): string[] {
    return [...this.#sessions.keys()];
  }

  all(): ProducerSession[] {
    return [...this.#sessions].map(([sessionId, lanes]) => ({ sessionId, lanes: [...lanes.values()] }));
  }

  open(sessionId: string): void {
    if (!this.has(sessionId)) this.#sessions.set(sessionId, new Map());
  }

  close(sessionId: string): void {
    this.#lanes -= this.#sessions.get(sessionId)?.size ?? 0;
    this.#sessions.delete(sessionId);
  }

  /** Calls `store` if the batch is the next in its lane. `store` returns the batch's first offset, or refuses it. */
  admit(batch: StoreBatch, store: () => number | Refused): Result {
    const lane = this.#lane(batch);
    if ("kind" in lane) return lane;
    const { firstSequence, count, settledBelow, duplicates } = batch;
    const { receipts } = lane;
    if (firstSequence < lane.nextSequence) {
      const first = receipts.find((run) => run.firstSequence === firstSequence && run.count === count);
      return first ? { kind: "receipts", runs: [first] } : refused("OUT_OF_SEQUENCE", "the batch's numbers are sealed");
    }
    if (firstSequence > lane.nextSequence) return refused("OUT_OF_SEQUENCE", "an earlier batch is missing");
    while (receipts[0] !== undefined && receipts[0].firstSequence + receipts[0].count <= settledBelow) receipts.shift();
    if (receipts.length >= LIMITS.unsettledBatches) return refused("LIMIT_EXCEEDED", "too many batches are unsettled");
    const offset = store();
    if (typeof offset !== "number") return offset;
    const run = { firstSequence, count, offset, duplicates };
    receipts.push(run);
    lane.nextSequence += count;
    return { kind: "receipts", runs: [run] };
  }

  seal(seal: SealLane): Result {
    const lane = this.#lane(seal);
    // A lane that cannot be opened has stored nothing, and never will.
    if ("kind" in lane) return lane.code === "LIMIT_EXCEEDED" ? { kind: "receipts", runs: [] } : lane;
    lane.nextSequence = Math.max(lane.nextSequence, seal.nextSequence);
    return { kind: "receipts", runs: [...lane.receipts] };
  }

  #lane({ sessionId, topic, layoutId, queueId }: LaneName): LaneState | Refused {
    const lanes = this.#sessions.get(sessionId);
    if (lanes === undefined) return refused("SESSION_EXPIRED", "the producer's session has expired");
    const key = `${topic}/${layoutId}/${queueId}`;
    let lane = lanes.get(key);
    if (lane === undefined) {
      if (lanes.size >= LIMITS.producerQueues) {
        return refused("LIMIT_EXCEEDED", `a producer may use at most ${LIMITS.producerQueues} queues of one group`);
      }
      lane = { key, nextSequence: 0, receipts: [] };
      lanes.set(key, lane);
      this.#lanes++;
    }
    return lane;
  }
}
