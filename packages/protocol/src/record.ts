/**
 * A record is a message in the binary form that the producer encodes, the log stores and the consumer receives. A batch
 * is a concatenation of records.
 *
 * A record consists of the format version (u8), a zero (u8), the header length (u16), the body length (u32), the born
 * time in ms (u48), the header and the body. The header is a sequence of fields, each with a type (u8), a length (u16)
 * and UTF-8 text. Numbers are little-endian.
 */
import { OrdoError } from "./errors.js";
import { batchTooLarge, bodyTooLarge, LIMITS } from "./limits.js";
import { hashOfKey } from "./ordering.js";

const RECORD_FORMAT_VERSION = 1;
const FIXED_BYTES = 14;
const FIELD_PREFIX_BYTES = 3;
const MAX_SHORT_TEXT = 40;
const MAX_SHORT_HEADER = 128;
const MAX_BATCH_KEYS = LIMITS.batchMessages * (LIMITS.keys + 1);
/** The types of header fields. A property is a name field followed by a value field. */
export const FIELD = {
  messageId: 1,
  orderKey: 2,
  tag: 3,
  key: 4,
  propertyName: 5,
  propertyValue: 6,
  dedupKey: 7,
  /** Metadata of a message that a front end received in another protocol. Such a message keeps its sender's id. */
  extensions: 8,
} as const;

/** How the extensions of a record begin if it is ordered by its queue. */
const BY_QUEUE = Buffer.from('{"v":1,"byQueue":true');

export interface RecordHeader {
  readonly messageId: string;
  readonly orderKey: string | undefined;
  readonly tag: string | undefined;
  readonly keys: readonly string[];
  readonly properties: Readonly<Record<string, string>>;
  readonly dedupKey: string | undefined;
  readonly bornAtMs: number;
}

export interface MessageRecord extends RecordHeader {
  readonly body: Buffer;
}

export function encodeRecord(header: RecordHeader, body: string | Uint8Array, extensions?: string): Buffer {
  const { messageId, orderKey, tag, dedupKey, keys } = header;
  if (keys.length > LIMITS.keys)
    throw new OrdoError("MESSAGE_TOO_LARGE", `the message has ${keys.length} keys, over the limit of ${LIMITS.keys}`);
  const properties = Object.entries(header.properties);
  let propertiesBytes = 0;
  for (const [name, value] of properties) propertiesBytes += Buffer.byteLength(name) + Buffer.byteLength(value);
  let headerBytes = propertiesBytes + 2 * FIELD_PREFIX_BYTES * properties.length;
  headerBytes += sizeOf(messageId) + sizeOf(orderKey) + sizeOf(tag) + sizeOf(dedupKey) + sizeOf(extensions);
  for (const key of keys) headerBytes += sizeOf(key);
  checkHeaderSize("properties", propertiesBytes, LIMITS.propertiesBytes);
  checkHeaderSize("order key, tag, keys and properties", headerBytes, LIMITS.recordHeaderBytes);
  const bodyBytes = typeof body === "string" ? Buffer.byteLength(body) : body.length;
  if (bodyBytes > LIMITS.bodyBytes) throw bodyTooLarge(bodyBytes, LIMITS.bodyBytes);

  const record = Buffer.allocUnsafe(FIXED_BYTES + headerBytes + bodyBytes);
  record.writeUInt16LE(RECORD_FORMAT_VERSION, 0);
  record.writeUInt16LE(headerBytes, 2);
  record.writeUInt32LE(bodyBytes, 4);
  record.writeUIntLE(Math.max(0, header.bornAtMs), 8, 6);
  let at = writeField(record, FIXED_BYTES, FIELD.messageId, messageId);
  at = writeField(record, at, FIELD.orderKey, orderKey);
  at = writeField(record, at, FIELD.tag, tag);
  at = writeField(record, at, FIELD.dedupKey, dedupKey);
  at = writeField(record, at, FIELD.extensions, extensions);
  for (const key of keys) at = writeField(record, at, FIELD.key, key);
  for (const [name, value] of properties) {
    at = writeField(record, at, FIELD.propertyName, name);
    at = writeField(record, at, FIELD.propertyValue, value);
  }
  if (typeof body === "string") record.write(body, at);
  else record.set(body, at);
  return record;
}

/** The bytes that a header field takes. */
function sizeOf(text: string | undefined): number {
  return text === undefined ? 0 : FIELD_PREFIX_BYTES + Buffer.byteLength(text);
}

/** Writes a header field, if there is a text for it. Returns the position after it. */
function writeField(record: Buffer, at: number, type: number, text: string | undefined): number {
  if (text === undefined) return at;
  const bytes = writeText(record, at + FIELD_PREFIX_BYTES, text);
  record[at] = type;
  record[at + 1] = bytes & 0xff;
  record[at + 2] = bytes >>> 8;
  return at + FIELD_PREFIX_BYTES + bytes;
}

/** Writes UTF-8, and returns its size. Ids and most keys are short ASCII, for which a loop beats a native call. */
function writeText(record: Buffer, at: number, text: string): number {
  if (text.length > MAX_SHORT_TEXT) return record.write(text, at);
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (code >= 0x80) return record.write(text, at);
    record[at + i] = code;
  }
  return text.length;
}

export function recordBodyBytes(records: Buffer, at: number): number {
  return uint16At(records, at + 4) + uint16At(records, at + 6) * 0x10000;
}

/** The position just after the record that starts at `at`. */
export function recordEnd(records: Buffer, at: number): number {
  return bodyStart(records, at) + recordBodyBytes(records, at);
}

/** Decodes a record of a batch that has passed `checkBatch`. The body shares the batch's memory. */
export function decodeRecord(records: Buffer, at: number): MessageRecord {
  let messageId = "";
  let orderKey: string | undefined;
  let tag: string | undefined;
  let dedupKey: string | undefined;
  let propertyName = "";
  const keys: string[] = [];
  const properties: [string, string][] = [];
  const headerEnd = bodyStart(records, at);
  const headerStart = at + FIXED_BYTES;
  const header = shortHeaderText(records, headerStart, headerEnd);
  for (let field = headerStart; field < headerEnd;) {
    const type = records[field];
    const from = field + FIELD_PREFIX_BYTES;
    field = fieldEnd(records, field);
    const text = header?.slice(from - headerStart, field - headerStart) ?? records.toString("utf8", from, field);
    if (type === FIELD.messageId) messageId = text;
    else if (type === FIELD.orderKey) orderKey = text;
    else if (type === FIELD.tag) tag = text;
    else if (type === FIELD.dedupKey) dedupKey = text;
    else if (type === FIELD.key) keys.push(text);
    else if (type === FIELD.propertyName) propertyName = text;
    else if (type === FIELD.propertyValue) properties.push([propertyName, text]);
  }
  return {
    messageId,
    orderKey,
    tag,
    keys,
    dedupKey,
    // Unlike assignment, this keeps a property named "__proto__".
    properties: properties.length === 0 ? {} : Object.fromEntries(properties),
    bornAtMs: records.readUIntLE(at + 8, 6),
    body: records.subarray(headerEnd, recordEnd(records, at)),
  };
}

/**
 * Decodes a whole header in one native call, which is quicker than a call for each field. Returns null unless each byte
 * is one character. It does so for a long header too, since a slice of a string keeps the whole string in memory.
 */
function shortHeaderText(records: Buffer, from: number, to: number): string | null {
  if (to - from > MAX_SHORT_HEADER) return null;
  const text = records.toString("utf8", from, to);
  return text.length === to - from ? text : null;
}

/** Returns a copy of one record, without the last bytes of its id. The id is always the first field. */
export function withShorterId(record: Buffer, lessBytes: number): Buffer {
  const idEnd = fieldEnd(record, FIXED_BYTES);
  const copy = Buffer.concat([record.subarray(0, idEnd - lessBytes), record.subarray(idEnd)]);
  for (const at of [2, FIXED_BYTES + 1]) copy.writeUInt16LE(uint16At(record, at) - lessBytes, at);
  return copy;
}

/** Splits a batch that has passed `checkBatch` into records, which share its memory. */
export function splitRecords(records: Buffer): Buffer[] {
  const parts: Buffer[] = [];
  for (let at = 0; at < records.length;) parts.push(records.subarray(at, (at = recordEnd(records, at))));
  return parts;
}

/** Calls `visit` for each header field of the record, with the field's type and the byte range of its text. */
export function visitFields(
  records: Buffer,
  at: number,
  visit: (type: number, from: number, to: number) => void,
): void {
  const end = bodyStart(records, at);
  for (let field = at + FIXED_BYTES; field < end;) {
    visit(records[field] ?? 0, field + FIELD_PREFIX_BYTES, (field = fieldEnd(records, field)));
  }
}

/** The text of the record's first field of this type. */
export function fieldOf(records: Buffer, at: number, type: number): Buffer | null {
  const end = bodyStart(records, at);
  for (let field = at + FIXED_BYTES; field < end; field = fieldEnd(records, field)) {
    if (records[field] === type) return records.subarray(field + FIELD_PREFIX_BYTES, fieldEnd(records, field));
  }
  return null;
}

/**
 * Hashes the record's order key for delivery, or returns 0 if it has no order. A collision is harmless: the colliding
 * keys are merely ordered together. The records that are ordered by their queue all count as one key.
 */
export function keyHashOf(records: Buffer, at: number): number {
  const orderKey = fieldOf(records, at, FIELD.orderKey);
  return orderKey === null ? Number(isOrderedByQueue(records, at)) : hashOfKey(orderKey);
}

/** Whether the sender chose the record's queue, perhaps by a key that the brokers never saw. */
export function isOrderedByQueue(records: Buffer, at: number): boolean {
  return fieldOf(records, at, FIELD.extensions)?.indexOf(BY_QUEUE) === 0;
}

/** The header fields that change how a batch is handled. A flag is true if any record of the batch has that field. */
export interface BatchFlags {
  orderKeys: boolean;
  dedupKeys: boolean;
  extensions: boolean;
  /** The number of look-up keys and dedup keys, each of which becomes an index record. */
  indexedKeys: number;
}

/** Throws unless `records` is exactly `count` well-formed records within the limits. It reads no body. */
export function checkBatch(
  records: Buffer,
  count: number,
  maxBodyBytes: number,
  maxCount: number = LIMITS.batchMessages,
): BatchFlags {
  if (count < 1 || count > maxCount) throw malformed(`it claims ${count} records`);
  // An atomic batch may be as large as one body, and can follow other records. With a higher limit, the log entry might
  // not fit in the frame that replicates it to a follower.
  const maxBytes = LIMITS.batchBytes + FIXED_BYTES + LIMITS.recordHeaderBytes + maxBodyBytes;
  const flags = { orderKeys: false, dedupKeys: false, extensions: false, indexedKeys: 0 };
  let at = 0;
  for (let i = 0; i < count; i++, at = recordEnd(records, at)) {
    if (at + FIXED_BYTES > records.length || recordEnd(records, at) > records.length) {
      throw malformed(`record ${i} is truncated`);
    }
    if (uint16At(records, at) !== RECORD_FORMAT_VERSION) throw malformed(`record ${i} has an unknown format`);
    if (recordBodyBytes(records, at) > maxBodyBytes) throw bodyTooLarge(recordBodyBytes(records, at), maxBodyBytes);
    if (recordEnd(records, at) > maxBytes) throw batchTooLarge(records.length, maxBodyBytes);
    if (!hasValidFields(records, at, flags)) throw malformed(`record ${i} has a malformed header`);
  }
  if (at !== records.length) throw malformed("bytes follow its last record");
  if (flags.indexedKeys > MAX_BATCH_KEYS)
    throw new OrdoError("MESSAGE_TOO_LARGE", `the batch's messages have over ${MAX_BATCH_KEYS} keys together`);
  return flags;
}

function hasValidFields(records: Buffer, at: number, flags: BatchFlags): boolean {
  const end = bodyStart(records, at);
  let previous = 0;
  let keys = 0;
  let propertiesBytes = 0;
  let field = at + FIXED_BYTES;
  for (; field + FIELD_PREFIX_BYTES <= end; field = fieldEnd(records, field)) {
    const type = records[field] ?? 0;
    if (type < FIELD.messageId || type > FIELD.extensions) return false;
    const bytes = uint16At(records, field + 1);
    if (type === FIELD.messageId && bytes > LIMITS.messageIdBytes) return false;
    if (type === FIELD.dedupKey && bytes > LIMITS.dedupKeyBytes) return false;
    if (type === FIELD.key && ++keys > LIMITS.keys) return false;
    if (type === FIELD.propertyName || type === FIELD.propertyValue) propertiesBytes += bytes;
    flags.orderKeys ||= type === FIELD.orderKey;
    flags.dedupKeys ||= type === FIELD.dedupKey;
    if (type === FIELD.key || type === FIELD.dedupKey) flags.indexedKeys++;
    flags.extensions ||= type === FIELD.extensions;
    if ((type === FIELD.messageId) !== (previous === 0)) return false;
    if ((type === FIELD.propertyValue) !== (previous === FIELD.propertyName)) return false;
    previous = type;
  }
  if (field !== end || previous === 0 || previous === FIELD.propertyName) return false;
  checkHeaderSize("properties", propertiesBytes, LIMITS.propertiesBytes);
  return true;
}

function bodyStart(records: Buffer, at: number): number {
  return at + FIXED_BYTES + uint16At(records, at + 2);
}

function fieldEnd(records: Buffer, field: number): number {
  return field + FIELD_PREFIX_BYTES + uint16At(records, field + 1);
}

/** Every node reads a dozen lengths of each record, and `readUInt16LE` spends most of its time checking its argument. */
function uint16At(records: Buffer, at: number): number {
  const low = records[at];
  const high = records[at + 1];
  if (low === undefined || high === undefined) throw new RangeError("a record is cut short");
  return low | (high << 8);
}

function checkHeaderSize(what: string, bytes: number, limit: number): void {
  if (bytes <= limit) return;
  throw new OrdoError("MESSAGE_TOO_LARGE", `the message's ${what} take ${bytes} bytes, over the limit of ${limit}`);
}

function malformed(problem: string): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", `the batch is malformed: ${problem}`);
}
