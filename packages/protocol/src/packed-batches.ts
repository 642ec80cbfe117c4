/** This module converts a frame's plain batches to and from `PackedBatches`, their compact form on the wire. */
import { invalid, OrdoError } from "./errors.js";
import type { Batch, Delay, PackedBatches, ProduceRequest, TargetQueue } from "./generated/ordomq/v1/broker.js";
import { LIMITS } from "./limits.js";

/** A batch that has no delay, no half message and no `allOrNone`, with its records in any number of parts. */
export interface PlainBatch extends Pick<Batch, "firstSequence" | "count" | "resolvedBelow"> {
  readonly queue: TargetQueue;
  readonly parts: readonly Uint8Array[];
}

const NO_DELAYS: Delay[] = [];
const COLUMNS = ["queueMapIndexes", "queueIds", "firstSequences", "counts", "resolvedBelow", "sizes"] as const;

/** Gathers the plain batches of one frame. */
export class BatchPacker {
  readonly #columns: Omit<PackedBatches, "records"> = {
    queueMaps: [],
    requestIds: [],
    queueMapIndexes: [],
    queueIds: [],
    firstSequences: [],
    counts: [],
    resolvedBelow: [],
    sizes: [],
  };
  /** The position in `queueMaps` of the queue map that each topic's latest batch had. */
  readonly #indexes = new Map<string, number>();
  readonly #parts: Uint8Array[] = [];

  add(requestId: number, { queue, firstSequence, count, resolvedBelow, parts }: PlainBatch): void {
    const columns = this.#columns;
    let size = 0;
    for (const part of parts) {
      this.#parts.push(part);
      size += part.length;
    }
    columns.requestIds.push(requestId);
    columns.queueMapIndexes.push(this.#indexOf(queue));
    columns.queueIds.push(queue.queueId);
    columns.firstSequences.push(firstSequence);
    columns.counts.push(count);
    columns.resolvedBelow.push(resolvedBelow);
    columns.sizes.push(size);
  }

  finish(): PackedBatches {
    return { ...this.#columns, records: joinParts(this.#parts) };
  }

  #indexOf({ topic, queueMapId }: TargetQueue): number {
    const { queueMaps } = this.#columns;
    const known = this.#indexes.get(topic);
    if (known !== undefined && queueMaps[known]?.queueMapId === queueMapId) return known;
    this.#indexes.set(topic, queueMaps.length);
    return queueMaps.push({ topic, queueMapId }) - 1;
  }
}

/** Concatenates the parts. A single part is not copied. */
export function joinParts(parts: readonly Uint8Array[]): Uint8Array {
  return parts.length === 1 && parts[0] !== undefined ? parts[0] : Buffer.concat(parts);
}

/**
 * Returns the batches in order, or throws if the columns do not fit together. The batches of one queue map share its
 * strings, and all share the memory of `packed.records`.
 */
export function unpackBatches(packed: PackedBatches): Batch[] {
  const { queueMaps, requestIds, queueMapIndexes, queueIds, firstSequences, counts, resolvedBelow, sizes } = packed;
  const uneven = COLUMNS.find((column) => packed[column].length !== requestIds.length);
  if (uneven !== undefined)
    throw malformed(`there are ${requestIds.length} requestIds, but ${packed[uneven].length} ${uneven}`);
  let end = 0;
  const batches = requestIds.map((requestId, i): Batch => {
    const queueMap = queueMaps[queueMapIndexes[i] ?? 0];
    if (queueMap === undefined)
      throw malformed(`batch ${i} names queue map ${queueMapIndexes[i]}, and there are ${queueMaps.length}`);
    return {
      requestId,
      queue: { topic: queueMap.topic, queueMapId: queueMap.queueMapId, queueId: queueIds[i] ?? 0 },
      firstSequence: firstSequences[i] ?? 0,
      count: counts[i] ?? 0,
      resolvedBelow: resolvedBelow[i] ?? 0,
      records: packed.records.subarray(end, (end += sizes[i] ?? 0)),
      delays: NO_DELAYS,
      half: false,
      allOrNone: undefined,
    };
  });
  if (end !== packed.records.length)
    throw malformed(`their sizes add up to ${end} bytes, but their records have ${packed.records.length}`);
  return batches;
}

/** Throws if a request has too many batches and fences. Call it before any work for each of them. */
export function checkRequestItems({ batches, fences, packed }: ProduceRequest): void {
  const packedItems = Math.max(packed?.requestIds.length ?? 0, packed?.queueMaps.length ?? 0);
  if (batches.length + fences.length + packedItems <= LIMITS.requestItems) return;
  throw new OrdoError("LIMIT_EXCEEDED", `a request may hold at most ${LIMITS.requestItems} batches and fences`);
}

function malformed(problem: string): OrdoError {
  return invalid(`the packed batches are malformed: ${problem}`);
}
