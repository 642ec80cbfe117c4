import type { ProduceResult } from "@ordomq/protocol";
import type { OutgoingBatch } from "./batch.js";

/** Each request counts this much extra, so that a limit in bytes also bounds the number of requests. */
export const REQUEST_OVERHEAD_BYTES = 256;
/** A batch is large from this size on. It then holds a single send, and takes milliseconds to store. */
export const LARGE_BYTES = 1024 * 1024;
/** Answered requests are dropped from the array once this many have gathered at its start. */
const COMPACT_AFTER = 1024;

/** A batch or a fence that has gone out. */
export class Request {
  /** The size of its records, and `REQUEST_OVERHEAD_BYTES`. */
  readonly bytes: number;
  readonly onResult: (result: ProduceResult) => void;
  /** A batch's first sequence number and its count, which a packed receipt does not repeat. */
  readonly firstSequence: number;
  readonly count: number;

  /** A fence has no `batch`. */
  constructor(onResult: Request["onResult"], batch?: Pick<OutgoingBatch, "bytes" | "firstSequence" | "count">) {
    this.bytes = (batch?.bytes ?? 0) + REQUEST_OVERHEAD_BYTES;
    this.onResult = onResult;
    this.firstSequence = batch?.firstSequence ?? 0;
    this.count = batch?.count ?? 0;
  }
}

/**
 * Numbers the requests of a producer session, and keeps those that the leader has not answered on this connection. They
 * are in an array by id, since a `Map` with an entry for every batch has the cost that `LinkedList` describes.
 */
export class UnansweredRequests {
  #requests: (Request | null)[] = [];
  /** The id of `#requests[0]`. */
  #firstId = 1;
  /** Every request before this position has been answered. */
  #oldest = 0;
  #bytes = 0;
  #largeBytes = 0;

  get empty(): boolean {
    return this.#bytes === 0;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** The part of `bytes` that large batches take. */
  get largeBytes(): number {
    return this.#largeBytes;
  }

  /** Returns the request's id. */
  add(request: Request): number {
    this.#bytes += request.bytes;
    if (request.bytes >= LARGE_BYTES) this.#largeBytes += request.bytes;
    return this.#firstId + this.#requests.push(request) - 1;
  }

  /** Removes and returns a request, unless it has been answered already or belongs to an earlier connection. */
  take(id: number): Request | null {
    const request = this.#requests[id - this.#firstId] ?? null;
    if (request === null) return null;
    this.#requests[id - this.#firstId] = null;
    this.#bytes -= request.bytes;
    if (request.bytes >= LARGE_BYTES) this.#largeBytes -= request.bytes;
    while (this.#requests[this.#oldest] === null) this.#oldest++;
    if (this.#oldest >= COMPACT_AFTER && 2 * this.#oldest >= this.#requests.length) this.#dropBefore(this.#oldest);
    return request;
  }

  clear(): void {
    this.#dropBefore(this.#requests.length);
    this.#bytes = this.#largeBytes = 0;
  }

  #dropBefore(position: number): void {
    this.#requests = this.#requests.slice(position);
    this.#firstId += position;
    this.#oldest = 0;
  }
}
