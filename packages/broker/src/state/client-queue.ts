import type { ClientQueueSnapshot, ResetFence } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";

/** A fence stands this long after the first connection has passed it, since other clients may still be stale. */
const FENCE_MS = 120_000;
const MAX_PASSED_CONNECTIONS = 16;
const REMEMBERED_RETRIES = 32;

/** What a client-assigned consumer group has of a queue besides its offsets. Its retry queue has this too. */
export class ClientQueue {
  /** The id of the client that holds the lock, or "" for none. Only the leader knows when it was last renewed. */
  lockHolder: string;
  /** The connection on which the holder has last taken or renewed the lock, or "" if that is not known. */
  lockConnection: string;
  /** No client has said yet where the consumer group begins. */
  unplaced: boolean;
  /** By the offset of a pending message, its offset in the retry queue. Any change of its state takes it out. */
  readonly retryOffsets: Map<number, number>;
  #fence: ResetFence | undefined;
  #finishedRetries: number[];

  constructor(saved: Partial<ClientQueueSnapshot> = {}) {
    this.lockHolder = saved.lockHolder ?? "";
    this.lockConnection = saved.lockConnection ?? "";
    this.unplaced = saved.unplaced ?? false;
    this.retryOffsets = new Map(RangeSet.pairs(saved.retryOffsets ?? []));
    this.#fence = saved.fence;
    this.#finishedRetries = saved.finishedRetries ?? [];
  }

  save(): ClientQueueSnapshot {
    const { lockHolder, lockConnection, unplaced } = this;
    const retryOffsets = [...this.retryOffsets].flat();
    const [fence, finishedRetries] = [this.#fence, this.#finishedRetries];
    return { lockHolder, lockConnection, unplaced, retryOffsets, fence, finishedRetries };
  }

  /** The fence that stands at this time, if any. */
  fenceAt(timeMs: number): Readonly<ResetFence> | undefined {
    return this.#fence?.untilMs === 0 || timeMs < (this.#fence?.untilMs ?? 0) ? this.#fence : undefined;
  }

  /** The consumer group has been moved to `offset`, and its clients may not know. */
  raiseFence(offset: number): void {
    this.#fence = { offset, untilMs: 0, connections: [] };
    this.#finishedRetries = [];
    this.unplaced = false;
  }

  /** Gives the fence an end. Without one, it would move a client that starts much later and chooses its own offset. */
  limitFence(timeMs: number): void {
    if (this.#fence?.untilMs === 0) this.#fence.untilMs = timeMs + FENCE_MS;
  }

  passFence(connectionId: string, timeMs: number): void {
    this.limitFence(timeMs);
    if (this.#fence?.connections.includes(connectionId) !== false) return;
    this.#fence.connections = [...this.#fence.connections, connectionId].slice(-MAX_PASSED_CONNECTIONS);
  }

  hasFinishedRetry(offset: number): boolean {
    return this.#finishedRetries.includes(offset);
  }

  rememberFinishedRetry(offset: number): void {
    if (this.#finishedRetries.push(offset) > REMEMBERED_RETRIES) this.#finishedRetries.shift();
  }
}
