/**
 * Reads and writes the checkpoint file, which saves a restart from replaying the whole log. The file can be deleted
 * safely.
 */
import type { LogPoint } from "@ordomq/raft";
import { type ReadFailure, readWrapped, replaceFile, wrap } from "./envelope.js";
import { pathOf, type StoreLocation } from "./store-files.js";

/** The state machine just after the entry at `point` was applied. */
export interface Checkpoint {
  readonly point: LogPoint;
  readonly state: Uint8Array;
}

export function writeCheckpoint(location: StoreLocation, { point, state }: Checkpoint): Promise<void> {
  const header = Buffer.allocUnsafe(12);
  header.writeUIntLE(point.index, 0, 6);
  header.writeUIntLE(point.term, 6, 6);
  return replaceFile(location.disk, pathOf(location, "checkpoint"), wrap("OMQC", Buffer.concat([header, state])));
}

export async function readCheckpoint(location: StoreLocation): Promise<Checkpoint | ReadFailure> {
  const payload = await readWrapped(location.disk, pathOf(location, "checkpoint"), "OMQC");
  if (typeof payload === "string") return payload;
  if (payload.length < 12) return "corrupt";
  return { point: { index: payload.readUIntLE(0, 6), term: payload.readUIntLE(6, 6) }, state: payload.subarray(12) };
}
