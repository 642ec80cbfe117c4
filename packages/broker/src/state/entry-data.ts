/**
 * Encodes and decodes the data of a log entry, which is a timestamp and one or more operations. An operation is a
 * command and the message records that go with it. docs/formats.md describes both versions of the encoding.
 *
 * Version 1 holds a single operation. Version 2 holds many, and gives the records of each their own length and
 * checksum, so that a reader can take one batch out of the entry without reading the rest.
 */
import { crc32 } from "@node-rs/crc32";
import { asBuffer, Command, encode, LOG_FORMAT, type StoreBatch } from "@ordomq/protocol";
import { type Change, decodeStored, FormatTooNew, type Stamp } from "./command.js";

const SINGLE = { version: 1, prefixBytes: 5 } as const;
const SHARED = { version: 2, prefixBytes: 25 } as const;
/** The kinds of operation in a shared entry. A sibling is a batch of the same producer and topic as the one before. */
const KIND = { command: 0, sibling: 1 } as const;
const COMMAND_HEADER_BYTES = 5;
const SIBLING_HEADER_BYTES = 25;
/** The length and checksum that precede an operation's records. */
const RECORDS_HEADER_BYTES = 8;

export const NO_RECORDS = Buffer.alloc(0);
/** The empty lists of all plain batches are this one. */
export const NONE: never[] = [];
Object.freeze(NONE);
const NO_STAMP: Stamp = { timeMs: 0, clockUncertaintyMs: 0, behindMs: 0, leapMs: 0 };

export interface Operation {
  readonly change: Change;
  readonly records: Uint8Array;
}

/** Where an operation's records lie in the data of a shared entry. Both numbers are 0 for an entry of version 1. */
export interface RecordsRange {
  readonly position: number;
  readonly checksum: number;
}

export interface DecodedOperation extends Operation, RecordsRange {
  readonly records: Buffer;
}

export interface DecodedEntry extends Readonly<Stamp> {
  readonly operations: readonly DecodedOperation[];
}

export function encodeSingle(stamp: Partial<Stamp>, change: Change, records: Uint8Array = NO_RECORDS): Buffer {
  const command = encode(Command, { ...NO_STAMP, ...stamp, change });
  const data = Buffer.allocUnsafe(SINGLE.prefixBytes + command.length + records.length);
  data.writeUInt8(SINGLE.version, 0);
  data.writeUInt32LE(command.length, 1);
  data.set(command, SINGLE.prefixBytes);
  data.set(records, SINGLE.prefixBytes + command.length);
  return data;
}

export function encodeShared(stamp: Stamp, operations: readonly Operation[]): Buffer {
  let length: number = SHARED.prefixBytes;
  const headers = operations.map(({ change, records }, i) => {
    const header = siblingOf(operations[i - 1]?.change, change) ?? encode(Command, { ...NO_STAMP, change });
    length += Buffer.isBuffer(header) ? COMMAND_HEADER_BYTES + header.length : SIBLING_HEADER_BYTES;
    length += RECORDS_HEADER_BYTES + records.length;
    return header;
  });
  const data = Buffer.allocUnsafe(length);
  const view = viewOf(data);
  let at = data.writeUInt8(SHARED.version, 0);
  for (const ms of [stamp.timeMs, stamp.clockUncertaintyMs, stamp.behindMs, stamp.leapMs])
    at = data.writeUIntLE(ms, at, 6);
  headers.forEach((header, i) => {
    const records = operations[i]?.records ?? NO_RECORDS;
    at = Buffer.isBuffer(header) ? writeCommand(data, at, header) : writeSibling(view, at, header);
    view.setUint32(at, records.length, true);
    view.setUint32(at + 4, crc32(records), true);
    data.set(records, at + RECORDS_HEADER_BYTES);
    at += RECORDS_HEADER_BYTES + records.length;
  });
  return data;
}

/** Throws on an entry that only a newer release knows. Skipping it would make this replica differ from the others. */
export function decodeEntry(bytes: Uint8Array): DecodedEntry {
  const data = asBuffer(bytes);
  if (data[0] !== SINGLE.version && data[0] !== SHARED.version) throw new FormatTooNew("log");
  return decodeStored("an entry of the log", () => (data[0] === SINGLE.version ? decodeSingle : decodeShared)(data));
}

/** The records at this range of a shared entry's data, or null if no operation has such records there. */
export function recordsAt(bytes: Uint8Array, { position, checksum }: RecordsRange, length: number): Buffer | null {
  const data = asBuffer(bytes);
  if (position < RECORDS_HEADER_BYTES || position + length > data.length) return null;
  const at = position - RECORDS_HEADER_BYTES;
  const matches = data.readUInt32LE(at) === length && data.readUInt32LE(at + 4) === checksum;
  return matches ? data.subarray(position, position + length) : null;
}

function decodeSingle(data: Buffer): DecodedEntry {
  const end = SINGLE.prefixBytes + data.readUInt32LE(1);
  const { change, ...stamp } = Command.decode(slice(data, SINGLE.prefixBytes, end));
  return { ...stamp, operations: [{ change: known(change), records: data.subarray(end), position: 0, checksum: 0 }] };
}

function decodeShared(data: Buffer): DecodedEntry {
  const operations: DecodedOperation[] = [];
  const view = viewOf(data);
  let change: Change | undefined;
  for (let at: number = SHARED.prefixBytes; at < data.length;) {
    if (data[at] === KIND.sibling) {
      change = readSibling(view, at, change);
      at += SIBLING_HEADER_BYTES;
    } else {
      if (data[at] !== KIND.command) throw new FormatTooNew("log");
      const start = at + COMMAND_HEADER_BYTES;
      at = start + data.readUInt32LE(at + 1);
      change = known(Command.decode(slice(data, start, at)).change);
    }
    const position = at + RECORDS_HEADER_BYTES;
    const checksum = view.getUint32(at + 4, true);
    at = position + view.getUint32(at, true);
    operations.push({ change, records: slice(data, position, at), position, checksum });
  }
  return {
    timeMs: data.readUIntLE(1, 6),
    clockUncertaintyMs: data.readUIntLE(7, 6),
    behindMs: data.readUIntLE(13, 6),
    leapMs: data.readUIntLE(19, 6),
    operations,
  };
}

/** Returns the batch that `change` stores, if a sibling can describe it. */
function siblingOf(previous: Change | undefined, change: Change): StoreBatch | null {
  if (previous?.$case !== "storeBatch" || change.$case !== "storeBatch") return null;
  const [before, batch] = [previous.value, change.value];
  const related =
    batch.sessionId === before.sessionId && batch.topic === before.topic && batch.queueMapId === before.queueMapId;
  const plain = batch.duplicates.length === 0 && batch.dueAtMs.length === 0 && batch.transactionGroup === "";
  return related && plain && batch.conflict === undefined ? batch : null;
}

function writeCommand(data: Buffer, at: number, command: Buffer): number {
  data.writeUInt8(KIND.command, at);
  data.writeUInt32LE(command.length, at + 1);
  data.set(command, at + COMMAND_HEADER_BYTES);
  return at + COMMAND_HEADER_BYTES + command.length;
}

function writeSibling(view: DataView, at: number, batch: StoreBatch): number {
  view.setUint8(at, KIND.sibling);
  view.setUint32(at + 1, batch.queueId, true);
  view.setUint32(at + 5, batch.count, true);
  writeUInt64(view, at + 9, batch.firstSequence);
  writeUInt64(view, at + 17, batch.resolvedBelow);
  return at + SIBLING_HEADER_BYTES;
}

function readSibling(view: DataView, at: number, previous: Change | undefined): Change {
  if (previous?.$case !== "storeBatch") throw new Error("a batch lacks its producer");
  const { sessionId, topic, queueMapId } = previous.value;
  const value = {
    sessionId,
    topic,
    queueMapId,
    queueId: view.getUint32(at + 1, true),
    firstSequence: readUInt64(view, at + 9),
    count: view.getUint32(at + 5, true),
    resolvedBelow: readUInt64(view, at + 17),
    dueAtMs: NONE,
    transactionGroup: "",
    duplicates: NONE,
    conflict: undefined,
  };
  return { $case: "storeBatch", value };
}

/** V8 compiles the methods of a view to single instructions, while those of a buffer check and assemble each byte. */
function viewOf(data: Buffer): DataView {
  return new DataView(data.buffer, data.byteOffset, data.length);
}

/** The view's own methods for 64 bits take a bigint, which costs an allocation for each number. */
function writeUInt64(view: DataView, at: number, value: number): void {
  view.setUint32(at, value >>> 0, true);
  view.setUint32(at + 4, Math.floor(value / 2 ** 32), true);
}

function readUInt64(view: DataView, at: number): number {
  const high = view.getUint32(at + 4, true);
  // A sum with a product would be a float, which V8 allocates for each object that holds it.
  return high === 0 ? view.getUint32(at, true) : view.getUint32(at, true) + high * 2 ** 32;
}

function slice(data: Buffer, from: number, to: number): Buffer {
  if (to > data.length) throw new Error("it is cut short");
  return from === to ? NO_RECORDS : data.subarray(from, to);
}

function known(change: Change | undefined): Change {
  if (change === undefined || (change.$case === "raiseFormat" && change.value > LOG_FORMAT))
    throw new FormatTooNew("log");
  return change;
}
