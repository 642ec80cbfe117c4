/**
 * Reads and writes `ordo.start`, the snapshot after which the log begins.
 *
 * Payload: index, term and `decidedAt` (u48 each), the members' length (u32), the members, the state.
 */
import { decodeMembers, encodeMembers, type Snapshot } from "@ordomq/raft";
import { parseVerified, type ReadFailure, readWrapped, replaceFile, wrap } from "./envelope.js";
import { snapshotPath, type StoreLocation } from "./store-files.js";

const HEADER_BYTES = 22;

export function writeSnapshot(location: StoreLocation, snapshot: Snapshot): Promise<void> {
  const members = encodeMembers(snapshot.members);
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  [snapshot.index, snapshot.term, snapshot.decidedAt].forEach((number, i) => header.writeUIntLE(number, 6 * i, 6));
  header.writeUInt32LE(members.length, 18);
  return replaceFile(
    location.disk,
    snapshotPath(location),
    wrap("OMQB", Buffer.concat([header, members, snapshot.state])),
  );
}

export async function readSnapshot(location: StoreLocation): Promise<Snapshot | ReadFailure> {
  const payload = await readWrapped(location.disk, snapshotPath(location), "OMQB");
  return typeof payload === "string" ? payload : parseVerified(snapshotPath(location), () => decodeSnapshot(payload));
}

function decodeSnapshot(payload: Buffer): Snapshot {
  const stateAt = HEADER_BYTES + payload.readUInt32LE(18);
  if (stateAt > payload.length) throw new Error("it is truncated");
  return {
    index: payload.readUIntLE(0, 6),
    term: payload.readUIntLE(6, 6),
    decidedAt: payload.readUIntLE(12, 6),
    members: decodeMembers(payload.subarray(HEADER_BYTES, stateAt)),
    state: payload.subarray(stateAt),
  };
}
