/**
 * Stores each producer's batches once and in order.
 *
 * A producer numbers its messages on each queue and never reuses a number. A batch is stored only if it starts at the
 * next number. A retry gets the receipt of the original batch, and a batch after a gap is refused. A fence moves the
 * next number past all that the producer has used, so that no attempt still on its way can be stored afterwards.
 */
import {
  type BatchReceipt,
  type FenceQueue,
  LIMITS,
  type ProducerSessionState,
  type SequenceState,
  type StoreBatch,
} from "@ordomq/protocol";
import { type Refused, refused, type Result } from "./result.js";

type SessionQueueRef = Pick<StoreBatch, "sessionId" | "topic" | "queueMapId" | "queueId">;

const OUTBOX_SESSION_PREFIX = "%OUTBOX%";
/** A topic keeps the sessions of this many of a source's cluster epochs, since a wrong clock can give a later one less. */
const OUTBOX_EPOCHS = 4;

/**
 * Names the session under which a broker group forwards its outbox of a topic. A restored broker group uses sequence
 * numbers again, so its new cluster epoch gives it a new session.
 */
export function outboxSessionId(topic: string, source: string, clusterEpoch: number): string {
  return `${OUTBOX_SESSION_PREFIX}${topic}/${clusterEpoch}/${source}`;
}

export function isOutboxSession(sessionId: string): boolean {
  return sessionId.startsWith(OUTBOX_SESSION_PREFIX);
}

export function topicOfOutboxSession(sessionId: string): string {
  return sessionId.slice(OUTBOX_SESSION_PREFIX.length, sessionId.indexOf("/"));
}

function sourceOfOutboxSession(sessionId: string): { source: string; clusterEpoch: number } {
  const [, epoch, ...source] = sessionId.split("/");
  return { source: source.join("/"), clusterEpoch: Number(epoch) };
}

export class Producers {
  readonly #sessions = new Map<string, Map<string, SequenceState>>();

  #queueCount = 0;
  /** The states that were last used for one session and topic, by queue id. A log entry has many such batches in a row. */
  #recent: { ref: SessionQueueRef; readonly queues: Map<number, SequenceState> } | null = null;

  constructor(sessions: readonly ProducerSessionState[]) {
    for (const { sessionId, queues } of sessions) {
      this.#sessions.set(sessionId, new Map(queues.map((queue) => [queue.key, queue])));
      this.#queueCount += queues.length;
    }
  }

  get size(): number {
    return this.#sessions.size;
  }

  /** The number of queues over all sessions. */
  get queues(): number {
    return this.#queueCount;
  }

  has(sessionId: string): boolean {
    return this.#sessions.has(sessionId);
  }

  ids(): string[] {
    return [...this.#sessions.keys()];
  }

  all(): ProducerSessionState[] {
    return [...this.#sessions].map(([sessionId, queues]) => ({ sessionId, queues: [...queues.values()] }));
  }

  outboxSessionsOf(topic: string): string[] {
    const prefix = `${OUTBOX_SESSION_PREFIX}${topic}/`;
    return this.ids().filter((id) => id.startsWith(prefix));
  }

  open(sessionId: string): void {
    if (this.has(sessionId)) return;
    this.#sessions.set(sessionId, new Map());
    if (isOutboxSession(sessionId)) this.#closeOldEpochs(sessionId);
  }

  close(sessionId: string): void {
    this.#queueCount -= this.#sessions.get(sessionId)?.size ?? 0;
    this.#sessions.delete(sessionId);
    this.#recent = null;
  }

  /** Calls `store` if the batch is the next for its queue. `store` returns the batch's first offset, or refuses it. */
  storeInSequence(batch: StoreBatch, store: () => number | Refused): Result {
    const queue = this.#sequenceStateOf(batch);
    if ("kind" in queue) return queue;
    const { firstSequence, count, resolvedBelow, duplicates } = batch;
    const { receipts } = queue;
    if (firstSequence < queue.nextSequence) {
      const first = receipts.find((receipt) => receipt.firstSequence === firstSequence && receipt.count === count);
      return first
        ? { kind: "receipts", receipts: [first] }
        : refused("OUT_OF_SEQUENCE", "the batch's sequence numbers are fenced");
    }
    if (firstSequence > queue.nextSequence) return refused("OUT_OF_SEQUENCE", "an earlier batch is missing");
    const resolved = countResolved(receipts, resolvedBelow);
    const offset =
      receipts.length - resolved < LIMITS.unresolvedBatches
        ? store()
        : refused("LIMIT_EXCEEDED", "too many batches are unresolved");
    const result =
      typeof offset === "number" ? addReceipt(queue, { firstSequence, count, offset, duplicates }) : offset;
    // The resolved receipts go last, because V8 may free the memory of an array that becomes empty.
    for (let i = 0; i < resolved; i++) receipts.shift();
    return result;
  }

  fence(fence: FenceQueue): Result {
    const queue = this.#sequenceStateOf(fence);
    // A session that is at its limit of queues has stored nothing in this one, and never will.
    if ("kind" in queue) return queue.code === "LIMIT_EXCEEDED" ? { kind: "receipts", receipts: [] } : queue;
    queue.nextSequence = Math.max(queue.nextSequence, fence.nextSequence);
    return { kind: "receipts", receipts: [...queue.receipts] };
  }

  /** A late round that opens a closed session again has the lowest epoch, so its session ends before it stores anything. */
  #closeOldEpochs(sessionId: string): void {
    const { source } = sourceOfOutboxSession(sessionId);
    const newestFirst = this.outboxSessionsOf(topicOfOutboxSession(sessionId))
      .map((id) => ({ id, ...sourceOfOutboxSession(id) }))
      .filter((each) => each.source === source)
      .toSorted((a, b) => b.clusterEpoch - a.clusterEpoch);
    for (const { id } of newestFirst.slice(OUTBOX_EPOCHS)) this.close(id);
  }

  #sequenceStateOf(ref: SessionQueueRef): SequenceState | Refused {
    let recent = this.#recent;
    if (
      recent?.ref.sessionId !== ref.sessionId ||
      recent.ref.topic !== ref.topic ||
      recent.ref.queueMapId !== ref.queueMapId
    )
      recent = this.#recent = { ref, queues: new Map() };
    // The batches of one entry share their strings, which are then compared by identity alone.
    recent.ref = ref;
    const known = recent.queues.get(ref.queueId);
    if (known !== undefined) return known;
    const found = this.#findOrCreate(ref);
    if (!("kind" in found)) recent.queues.set(ref.queueId, found);
    return found;
  }

  #findOrCreate({ sessionId, topic, queueMapId, queueId }: SessionQueueRef): SequenceState | Refused {
    const queues = this.#sessions.get(sessionId);
    if (queues === undefined) return refused("SESSION_EXPIRED", "the producer's session has expired");
    // The numbers of an outbox rise across queue maps, so one state for each queue fences all its earlier rounds.
    const key = `${topic}/${isOutboxSession(sessionId) ? "" : queueMapId}/${queueId}`;
    let queue = queues.get(key);
    if (queue === undefined) {
      if (queues.size >= LIMITS.producerQueues) {
        return refused(
          "LIMIT_EXCEEDED",
          `a producer may use at most ${LIMITS.producerQueues} queues of one broker group`,
        );
      }
      queue = { key, nextSequence: 0, receipts: [] };
      queues.set(key, queue);
      this.#queueCount++;
    }
    return queue;
  }
}

/** Counts the receipts at the start of the list that the producer has seen. */
function countResolved(receipts: readonly BatchReceipt[], resolvedBelow: number): number {
  const unresolved = receipts.findIndex(({ firstSequence, count }) => firstSequence + count > resolvedBelow);
  return unresolved < 0 ? receipts.length : unresolved;
}

function addReceipt(queue: SequenceState, receipt: BatchReceipt): Result {
  queue.receipts.push(receipt);
  queue.nextSequence += receipt.count;
  return { kind: "receipts", receipts: [receipt] };
}
