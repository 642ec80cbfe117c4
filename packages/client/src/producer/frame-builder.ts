/** Gathers batches and fences into the frames of a Produce stream. */
import { BatchPacker, type Fence, joinParts, type ProduceRequest, type ProduceResult } from "@ordomq/protocol";
import { MAX_LOOKUP_KEYS, type OutgoingBatch } from "./batch.js";
import type { FrameWriter } from "./queue-sender.js";
import { Request, type UnansweredRequests } from "./unanswered-requests.js";

/**
 * A frame is closed at this size, so that the leader can begin on it while the next is on its way. With
 * `REQUEST_OVERHEAD_BYTES`, this also keeps a frame under the leader's limit on batches and fences.
 */
const FRAME_BYTES = 256 * 1024;

export function emptyRequest(): ProduceRequest {
  return { hello: undefined, batches: [], fences: [], close: false, ping: false, checked: [], answersFor: undefined };
}

export interface FrameOptions extends Pick<FrameWriter, "maxBodyBytes" | "takesNewBatches" | "takesConditions"> {
  /** The leader has offered to take packed batches. */
  readonly takesPacked: boolean;
  readonly unanswered: UnansweredRequests;
  readonly send: (frame: ProduceRequest) => void;
}

/** Builds the frames of one turn of the event loop. A frame goes out as soon as it is full. */
export class FrameBuilder implements FrameWriter {
  readonly maxBodyBytes: number;
  readonly takesNewBatches: boolean;
  readonly takesConditions: boolean;
  readonly #options: FrameOptions;
  #frame = emptyRequest();
  #packer: BatchPacker | null = null;
  #bytes = 0;
  #lookupKeys = 0;

  constructor(options: FrameOptions) {
    this.maxBodyBytes = options.maxBodyBytes;
    this.takesNewBatches = options.takesNewBatches;
    this.takesConditions = options.takesConditions;
    this.#options = options;
  }

  sendBatch(batch: OutgoingBatch, onResult: (result: ProduceResult) => void): void {
    const { queue, firstSequence, count, resolvedBelow, parts, delays, half, allOrNone, expectedPosition } = batch;
    const request = new Request(onResult, batch);
    // The leader reads nothing of a frame until all of it has arrived, so other batches go out ahead of a long one.
    if (request.bytes >= 2 * FRAME_BYTES) this.flush();
    const requestId = this.#options.unanswered.add(request);
    const { batches } = this.#frame;
    const plain = delays.length === 0 && !half && allOrNone !== true && expectedPosition === undefined;
    // The leader takes a frame's packed batches first. Behind a batch that is not packed, one would overtake it.
    if (this.#options.takesPacked && batches.length === 0 && plain) {
      (this.#packer ??= new BatchPacker()).add(requestId, batch);
    } else {
      const records = joinParts(parts);
      batches.push({
        requestId,
        queue,
        firstSequence,
        count,
        resolvedBelow,
        records,
        delays,
        half,
        allOrNone,
        expectedPosition,
      });
    }
    this.#grow(request.bytes, batch.lookupKeys);
  }

  sendFence(fence: Omit<Fence, "requestId">, onResult: (result: ProduceResult) => void): void {
    const request = new Request(onResult);
    this.#frame.fences.push({ ...fence, requestId: this.#options.unanswered.add(request) });
    this.#grow(request.bytes, 0);
  }

  /** Sends the frame, unless it is empty. */
  flush(): void {
    if (this.#bytes === 0) return;
    this.#frame.packed = this.#packer?.finish();
    this.#options.send(this.#frame);
    this.#frame = emptyRequest();
    this.#packer = null;
    this.#bytes = this.#lookupKeys = 0;
  }

  #grow(bytes: number, lookupKeys: number): void {
    this.#bytes += bytes;
    this.#lookupKeys += lookupKeys;
    if (this.#bytes >= FRAME_BYTES || this.#lookupKeys >= MAX_LOOKUP_KEYS) this.flush();
  }
}
