/**
 * Batches the forwarded sends of one queue, numbers the batches, and learns what became of each.
 *
 * A batch goes out only once. If one is refused, or its session is lost before the result comes, the sender fences the
 * queue. The fence's result lists the batches that are stored, and no other can be stored afterwards. The sends of the
 * other batches then go out again under new numbers, unless their deadline has passed.
 */
import {
  type BatchReceipt,
  type Delay,
  type Duplicate,
  formatPosition,
  NO_POSITION,
  batchTooLarge,
  type ErrorCode,
  LIMITS,
  OrdoError,
  type TargetQueue,
  toErrorCode,
} from "@ordomq/protocol";
import type { AppendResult, ProducerSession } from "../../produce/producer-session.js";
import { type ForwardedSend, type PendingSend, refuseAll, type SendOwner, type SendReceipt } from "./pending-send.js";

/** These refusals say that the topic has changed, so its sends may be stored in another queue, or later. */
const TOPIC_CHANGES: readonly ErrorCode[] = ["TOPIC_NOT_FOUND", "LAYOUT_CHANGED", "TOPIC_PAUSED", "KEY_UNAVAILABLE"];
/** One message can cause these refusals for its whole batch. */
const MESSAGE_FAULTS: readonly ErrorCode[] = ["INVALID_ARGUMENT", "MESSAGE_TOO_LARGE"];

interface SentBatch {
  readonly firstSequence: number;
  readonly sends: readonly PendingSend[];
}

/** What a sender tells the router of its topic. */
export interface RouteListener {
  /** The queue does not take these sends under its queue map. They are in order, and none of them can be stored. */
  onQueueRefused(sender: QueueSender, sends: readonly PendingSend[], refusal: OrdoError): void;
  /** The topic has a newer queue map, although the queue still takes sends. */
  onStaleQueueMap(sender: QueueSender): void;
}

/** The producer of the broker group that the queue is on. */
export interface QueueSenderHost {
  readonly brokerName: string;
  readonly problem: string;
  /** Schedules a call of the sender's `transmit`. */
  schedule(sender: QueueSender): void;
}

export class QueueSender implements SendOwner {
  readonly queue: TargetQueue;
  readonly #host: QueueSenderHost;
  readonly #routes: RouteListener;
  #waiting = new Set<PendingSend>();
  readonly #inFlight = new Set<SentBatch>();
  #nextSequence = 0;
  #fence: "needed" | "sent" | null = null;
  #topicChange: OrdoError | null = null;

  constructor(queue: TargetQueue, host: QueueSenderHost, routes: RouteListener) {
    this.queue = queue;
    this.#host = host;
    this.#routes = routes;
  }

  get brokerName(): string {
    return this.#host.brokerName;
  }

  get problem(): string {
    return this.#host.problem;
  }

  /** Whether the outcome of a batch or a fence is still open. */
  get unresolved(): boolean {
    return this.#inFlight.size > 0 || this.#fence !== null;
  }

  get idle(): boolean {
    return this.#waiting.size === 0 && !this.unresolved;
  }

  /**
   * Whether this sender has used sequence numbers in the current session. If so, it must be kept, because a new sender
   * for the queue would start again from 0.
   */
  get used(): boolean {
    return this.#nextSequence > 0;
  }

  enqueue(send: PendingSend): void {
    send.owner = this;
    this.#waiting.add(send);
    this.#host.schedule(this);
  }

  withdraw(send: PendingSend): boolean {
    return this.#waiting.delete(send);
  }

  /** Sends the fence if one is needed, and otherwise one batch. Returns true if it has sent a batch. */
  transmit(session: Pick<ProducerSession, "append" | "fence" | "maxBodyBytes">, newBatches: boolean): boolean {
    const { queue } = this;
    const firstSequence = this.#nextSequence;
    if (this.#fence === "needed") {
      this.#fence = "sent";
      session.fence({ queue, nextSequence: firstSequence }, ({ stored }) => this.#onFenced(stored));
      return false;
    }
    if (this.#fence !== null || !newBatches || this.#inFlight.size >= LIMITS.unresolvedBatches) return false;
    const sends = this.#takeBatch(session.maxBodyBytes);
    if (sends.length === 0) return false;
    const requests = sends.map(({ request }) => request);
    const count = requests.reduce((sum, { messageIds }) => sum + messageIds.length, 0);
    const batch = { firstSequence, sends };
    const [oldest = batch] = this.#inFlight;
    this.#inFlight.add(batch);
    this.#nextSequence += count;
    session.append(
      {
        queue,
        firstSequence,
        count,
        resolvedBelow: oldest.firstSequence,
        records: Buffer.concat(requests.map(({ records }) => records)),
        delays: requests[0]?.schedule === null ? [] : requests.flatMap(delayOf),
        half: requests.some(({ schedule }) => schedule === "transaction"),
        classicGroup: requests[0]?.classicGroup,
        allOrNone: count > sends.length || undefined,
      },
      (result) => this.#onResult(batch, result),
    );
    return true;
  }

  /** The results that are outstanding will not come. The session itself can be resumed. */
  onDisconnected(): void {
    if (this.unresolved) this.#fence = "needed";
  }

  /** The broker group has forgotten the session, and with it which batches it stored. */
  onSessionExpired(error: OrdoError): void {
    for (const { sends } of this.#inFlight) for (const send of sends) send.fail(error, "unknown");
    this.#inFlight.clear();
    this.onNewSession();
  }

  /** Sequence numbers restart from 0 in a new session. No batch may be in flight. */
  onNewSession(): void {
    this.#nextSequence = 0;
    this.#fence = this.#topicChange = null;
  }

  refuseWaiting(error: OrdoError): void {
    refuseAll(this.#waiting, error);
  }

  #takeBatch(maxBodyBytes: number): PendingSend[] {
    const sends: PendingSend[] = [];
    const ids = new Set<string | undefined>();
    let bytes = 0;
    for (const send of this.#waiting) {
      const { messageIds, records } = send.request;
      // The leader finds a duplicate only among earlier batches, so a repeat must not share a batch with its original.
      if (sends[0] !== undefined && (!mayShareBatch(sends[0], send) || ids.has(messageIds[0]))) break;
      this.#waiting.delete(send);
      // The leader limits each message's size, but not that of an application's batch.
      if (messageIds.length > 1 && records.length > maxBodyBytes) {
        send.fail(batchTooLarge(records.length, maxBodyBytes), "refused");
        continue;
      }
      // A client that chooses its queue has no dedup keys.
      if (send.request.queue === undefined) ids.add(messageIds[0]);
      if (sends.push(send) >= LIMITS.batchMessages || (bytes += records.length) >= LIMITS.batchBytes) break;
    }
    return sends;
  }

  #onResult(batch: SentBatch, { stored: [receipt], refusal, staleQueueMap }: AppendResult): void {
    if (!this.#inFlight.has(batch)) return;
    if (receipt !== undefined) {
      this.#inFlight.delete(batch);
      this.#reportStored(batch, receipt);
      if (staleQueueMap) this.#routes.onStaleQueueMap(this);
    } else {
      this.#onRefused(batch, new OrdoError(toErrorCode(refusal?.code ?? ""), refusal?.message ?? ""));
      // The leader expects this batch's numbers next, and refuses every later batch until a fence skips them.
      this.#fence ??= "needed";
    }
    this.#host.schedule(this);
  }

  /** Fails the batch's sends, unless another attempt can succeed. */
  #onRefused({ sends }: SentBatch, error: OrdoError): void {
    if (TOPIC_CHANGES.includes(error.code)) this.#topicChange = error;
    // Each send goes out alone next, so that only the invalid one fails.
    else if (MESSAGE_FAULTS.includes(error.code) && sends.length > 1) for (const send of sends) send.alone = true;
    // OUT_OF_SEQUENCE only means that an earlier batch was refused.
    else if (error.code !== "OUT_OF_SEQUENCE") for (const send of sends) send.fail(error, "refused");
  }

  #onFenced(stored: readonly BatchReceipt[]): void {
    const receipts = new Map(stored.map((receipt) => [receipt.firstSequence, receipt]));
    const notStored: PendingSend[] = [];
    for (const batch of this.#inFlight) {
      const receipt = receipts.get(batch.firstSequence);
      if (receipt === undefined) notStored.push(...batch.sends.filter(({ settled }) => !settled));
      else this.#reportStored(batch, receipt);
    }
    const sends = [...notStored, ...this.#waiting];
    const topicChange = this.#topicChange;
    this.#inFlight.clear();
    this.#fence = this.#topicChange = null;
    this.#waiting = new Set(topicChange === null ? sends : []);
    if (topicChange !== null) this.#routes.onQueueRefused(this, sends, topicChange);
    this.#host.schedule(this);
  }

  /** Duplicates take no offsets, so the new messages of the batch have consecutive ones. */
  #reportStored({ sends }: SentBatch, { offset: firstOffset, duplicates, generation }: BatchReceipt): void {
    const originals = new Map(duplicates.map((original) => [original.position, original]));
    let position = 0;
    let nextOffset = firstOffset;
    for (const send of sends) {
      const receiptOf = (ownId: string): SendReceipt => {
        const original = originals.get(position++);
        const stored: Omit<Duplicate, "position"> = original ?? {
          messageId: ownId,
          queueId: this.queue.queueId,
          offset: send.request.schedule === null ? nextOffset++ : undefined,
          generation,
        };
        const { messageId, brokerName = this.brokerName, queueId, offset = -1 } = stored;
        const at = offset < 0 ? NO_POSITION : formatPosition(stored.generation ?? 0, offset);
        return { messageId, brokerName, queueId, offset, position: at, duplicate: original !== undefined };
      };
      send.succeed(send.request.messageIds.map(receiptOf));
    }
  }
}

/**
 * A batch holds only plain messages, only delayed messages, or only half messages of one producer group. Either all its
 * senders have chosen the queue, or none has.
 */
function mayShareBatch(first: PendingSend, next: PendingSend): boolean {
  const { request: a } = first;
  const { request: b } = next;
  const sameSenders =
    a.classicGroup === b.classicGroup &&
    a.firstCheckMs === b.firstCheckMs &&
    (a.queue === undefined) === (b.queue === undefined);
  return !first.alone && !next.alone && kindOf(first) === kindOf(next) && sameSenders;
}

/** A half message's delay is that of its first check. */
function delayOf({ schedule, firstCheckMs }: ForwardedSend): Delay | [] {
  if (schedule !== "transaction") return schedule ?? [];
  return firstCheckMs === undefined ? [] : { by: { $case: "afterMs", value: firstCheckMs } };
}

function kindOf({ request: { schedule } }: PendingSend): "delayed" | "transaction" | null {
  return schedule === null || schedule === "transaction" ? schedule : "delayed";
}
