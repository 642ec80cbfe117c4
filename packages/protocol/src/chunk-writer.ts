import { BinaryWriter } from "@bufbuild/protobuf/wire";

/** A `bytes` field of at least this size is not copied. Copying a shorter one is quicker than tracking it. */
const MIN_REFERENCED_BYTES = 512;
const INITIAL_BYTES = 16 * 1024;
const MAX_VARINT_BYTES = 10;
/** A longer string is quicker to encode with a native call. */
const MAX_SHORT_STRING = 48;

/**
 * A protobuf writer that refers to large `bytes` fields instead of copying them. Its output is a list of chunks, whose
 * concatenation is exactly what `BinaryWriter` writes.
 *
 * `BinaryWriter` copies such a field into its buffer, moves it again for the length of each enclosing message, and
 * copies it once more to finish. It also converts each 64-bit number to a `BigInt`. Its buffer is private, so this class
 * overrides every method that touches it. The rest, such as `tag` and `bytes`, work through those.
 */
export class ChunkWriter extends BinaryWriter {
  /** Everything but the referenced fields. */
  #buffer = Buffer.allocUnsafeSlow(INITIAL_BYTES);
  #end = 0;
  /** Each referenced field, with the position in `#buffer` at which it belongs. */
  #references: { at: number; readonly bytes: Uint8Array }[] = [];
  #referencedBytes = 0;
  /** For each open message: the position of its length, and the value that `#referencedBytes` had when it began. */
  readonly #forks: number[] = [];

  /** The memory that the writer keeps between messages. */
  get capacity(): number {
    return this.#buffer.length;
  }

  /** Returns what was written, and resets the writer. The chunks share no memory with the writer. */
  finishChunks(): Uint8Array[] {
    const copied = Buffer.allocUnsafe(this.#end);
    this.#buffer.copy(copied, 0, 0, this.#end);
    this.#end = 0;
    if (this.#references.length === 0) return [copied];
    const chunks: Uint8Array[] = [];
    let from = 0;
    for (const { at, bytes } of this.#references) {
      if (at > from) chunks.push(copied.subarray(from, at));
      chunks.push(bytes);
      from = at;
    }
    if (from < copied.length) chunks.push(copied.subarray(from));
    this.#references = [];
    this.#referencedBytes = 0;
    return chunks;
  }

  override finish(): Buffer<ArrayBuffer> {
    return Buffer.concat(this.finishChunks());
  }

  override fork(): this {
    this.#reserve(1);
    this.#forks.push(this.#end++, this.#referencedBytes);
    return this;
  }

  override join(): this {
    const referencedBefore = this.#forks.pop();
    const lengthAt = this.#forks.pop();
    if (referencedBefore === undefined || lengthAt === undefined) throw new Error("join has no matching fork");
    const length = this.#end - lengthAt - 1 + this.#referencedBytes - referencedBefore;
    if (length >= 0x80) this.#widen(lengthAt, Math.floor((31 - Math.clz32(length)) / 7));
    this.#writeVarint(length, lengthAt);
    return this;
  }

  override raw(bytes: Uint8Array): this {
    if (bytes.length >= MIN_REFERENCED_BYTES) {
      this.#references.push({ at: this.#end, bytes });
      this.#referencedBytes += bytes.length;
    } else {
      this.#reserve(bytes.length);
      this.#buffer.set(bytes, this.#end);
      this.#end += bytes.length;
    }
    return this;
  }

  override uint32(value: number): this {
    return value >>> 0 === value ? this.#varint(value) : this.#copyOf(new BinaryWriter().uint32(value));
  }

  override uint64(value: string | number | bigint): this {
    return typeof value === "number" && value >= 0 && Number.isSafeInteger(value)
      ? this.#varint(value)
      : this.#copyOf(new BinaryWriter().uint64(value));
  }

  override int32(value: number): this {
    return (value & 0x7fffffff) === value ? this.#varint(value) : this.#copyOf(new BinaryWriter().int32(value));
  }

  override bool(value: boolean): this {
    return this.#varint(value ? 1 : 0);
  }

  override string(value: string): this {
    if (typeof value !== "string") return this.#copyOf(new BinaryWriter().string(value));
    if (value.length <= MAX_SHORT_STRING && this.#shortAscii(value)) return this;
    const bytes = Buffer.byteLength(value);
    this.#varint(bytes).#reserve(bytes);
    this.#end += this.#buffer.write(value, this.#end);
    return this;
  }

  override int64(value: string | number | bigint): this {
    return this.#copyOf(new BinaryWriter().int64(value));
  }

  override sint64(value: string | number | bigint): this {
    return this.#copyOf(new BinaryWriter().sint64(value));
  }

  override fixed32(value: number): this {
    return this.#copyOf(new BinaryWriter().fixed32(value));
  }

  override sfixed32(value: number): this {
    return this.#copyOf(new BinaryWriter().sfixed32(value));
  }

  override fixed64(value: string | number | bigint): this {
    return this.#copyOf(new BinaryWriter().fixed64(value));
  }

  override sfixed64(value: string | number | bigint): this {
    return this.#copyOf(new BinaryWriter().sfixed64(value));
  }

  override float(value: number): this {
    return this.#copyOf(new BinaryWriter().float(value));
  }

  override double(value: number): this {
    return this.#copyOf(new BinaryWriter().double(value));
  }

  /** The library's writer encodes the rare types, and judges the values that are out of range. */
  #copyOf(writer: BinaryWriter): this {
    return this.raw(writer.finish());
  }

  /** Writes the string and returns true, unless it has a character outside ASCII. */
  #shortAscii(value: string): boolean {
    this.#reserve(1 + value.length);
    const buffer = this.#buffer;
    let at = this.#end;
    buffer[at++] = value.length;
    for (let i = 0; i < value.length; i++) {
      const code = value.charCodeAt(i);
      if (code >= 0x80) return false;
      buffer[at++] = code;
    }
    this.#end = at;
    return true;
  }

  #varint(value: number): this {
    this.#reserve(MAX_VARINT_BYTES);
    this.#end = this.#writeVarint(value, this.#end);
    return this;
  }

  /** Returns the position after the varint. */
  #writeVarint(value: number, from: number): number {
    const buffer = this.#buffer;
    let at = from;
    let rest = value;
    for (; rest > 0x7fffffff; rest = Math.floor(rest / 0x80)) buffer[at++] = (rest % 0x80) | 0x80;
    for (; rest >= 0x80; rest >>>= 7) buffer[at++] = (rest & 0x7f) | 0x80;
    buffer[at++] = rest;
    return at;
  }

  /** Makes room for `extra` more bytes of the length at `lengthAt`, for which `fork` has left one. */
  #widen(lengthAt: number, extra: number): void {
    this.#reserve(extra);
    this.#buffer.copyWithin(lengthAt + 1 + extra, lengthAt + 1, this.#end);
    this.#end += extra;
    for (let i = this.#references.length - 1; i >= 0; i--) {
      const reference = this.#references[i];
      if (reference === undefined || reference.at <= lengthAt) break;
      reference.at += extra;
    }
  }

  #reserve(bytes: number): void {
    if (this.#end + bytes <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.#end + bytes));
    this.#buffer.copy(larger, 0, 0, this.#end);
    this.#buffer = larger;
  }
}
