/** Simulates one file of a `MemoryDisk`, with torn writes, failed fsyncs and unreadable bytes. */
import type { Random } from "../util/random.js";

const SECTOR_BYTES = 512;

export function readError(): Error {
  return Object.assign(new Error("EIO: i/o error, read"), { code: "EIO" });
}

/** A buffer that can grow without being copied each time. */
class Bytes {
  #buffer: Buffer;
  #length: number;

  constructor(content: Uint8Array) {
    this.#buffer = Buffer.from(content);
    this.#length = content.length;
  }

  get view(): Buffer {
    return this.#buffer.subarray(0, this.#length);
  }

  resize(length: number): void {
    if (length > this.#buffer.length) this.#buffer = Buffer.concat([this.view], 2 * length);
    if (length > this.#length) this.#buffer.fill(0, this.#length, length);
    this.#length = length;
  }
}

/** Simulates a file in two versions: what the page cache shows, and what is durable. */
export class MemoryFile {
  /** A read that includes one of these positions fails, until that position has been written again. */
  readonly badBytes = new Set<number>();
  #cached: Bytes;
  #durable: Bytes;
  readonly #dirty = new Set<number>();

  constructor(content: Uint8Array = new Uint8Array(0)) {
    this.#cached = new Bytes(content);
    this.#durable = new Bytes(content);
  }

  get content(): Buffer {
    return this.#cached.view;
  }

  read(position: number, length: number): Buffer {
    for (const at of this.badBytes) {
      if (at >= position && at < position + length) throw readError();
    }
    return Buffer.from(this.content.subarray(position, position + length));
  }

  write(position: number, bytes: Buffer): void {
    const end = position + bytes.length;
    for (const at of this.badBytes) if (at >= position && at < end) this.badBytes.delete(at);
    if (end > this.content.length) this.#cached.resize(end);
    bytes.copy(this.content, position);
    for (let sector = Math.floor(position / SECTOR_BYTES); sector * SECTOR_BYTES < end; sector++)
      this.#dirty.add(sector);
  }

  truncate(length: number): void {
    for (const at of this.badBytes) if (at >= length) this.badBytes.delete(at);
    this.#cached.resize(length);
  }

  sync(): void {
    this.#flush(this.content.length, () => true);
  }

  /** Does what Linux does when an fsync fails: the dirty pages stay readable, and are never written. */
  forgetDirty(): void {
    this.#dirty.clear();
  }

  /** Decides at random which unsynced sectors survive, and how much of an unsynced change of length does. */
  powerCut(random: Random): void {
    const lengths = [this.#durable.view.length, this.content.length];
    const [shorter, longer] = [Math.min(...lengths), Math.max(...lengths)];
    const between = shorter + Math.floor(random() * (longer - shorter));
    this.#flush([shorter, longer][Math.floor(random() * 3)] ?? between, () => random() < 0.7);
    this.#cached = new Bytes(this.#durable.view);
  }

  /** Replaces the content, without telling a process that has the file open. */
  replace(content: Uint8Array): void {
    this.#cached = new Bytes(content);
    this.#durable = new Bytes(content);
  }

  #flush(length: number, survives: () => boolean): void {
    this.#durable.resize(length);
    const [from, to] = [this.content, this.#durable.view];
    for (const sector of this.#dirty) {
      const at = sector * SECTOR_BYTES;
      if (at < Math.min(length, from.length) && survives()) from.copy(to, at, at, at + SECTOR_BYTES);
    }
    this.#dirty.clear();
  }
}
