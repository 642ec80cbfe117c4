/**
 * Reads and writes `ordo.start`, the snapshot after which the log begins.
 *
 * Payload: index, term and the deciding entry's index (u48 each), the members' length (u32), the members, the state.
 */
import { decodeMembers, encodeMembers, type LogStart } from "@ordomq/raft";
import { type Lost, readWrapped, replaceFile, understood, wrap } from "./envelope.js";
import { startPath, type StoreLocation } from "./store-files.js";

const HEADER_BYTES = 22;

export function writeStart(location: StoreLocation, start: LogStart): Promise<void> {
  const members = encodeMembers(start.members);
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  [start.index, start.term, start.decidedAt].forEach((number, i) => header.writeUIntLE(number, 6 * i, 6));
  header.writeUInt32LE(members.length, 18);
  return replaceFile(location.disk, startPath(location), wrap("OMQB", Buffer.concat([header, members, start.state])));
}

export async function readStart(location: StoreLocation): Promise<LogStart | Lost> {
  const payload = await readWrapped(location.disk, startPath(location), "OMQB");
  return typeof payload === "string" ? payload : understood(startPath(location), () => decodeStart(payload));
}

function decodeStart(payload: Buffer): LogStart {
  const stateAt = HEADER_BYTES + payload.readUInt32LE(18);
  if (stateAt > payload.length) throw new Error("it is cut short");
  return {
    index: payload.readUIntLE(0, 6),
    term: payload.readUIntLE(6, 6),
    decidedAt: payload.readUIntLE(12, 6),
    members: decodeMembers(payload.subarray(HEADER_BYTES, stateAt)),
    state: payload.subarray(stateAt),
  };
}
