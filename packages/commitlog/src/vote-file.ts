/**
 * The term, the vote, and the mark: the point through which the log is durable.
 *
 * The file has two 4 KiB slots that are overwritten in turn, so a torn write leaves the one before. Each slot holds its
 * record twice, so a flipped bit cannot pass for a torn write and quietly bring back an older vote or mark.
 */
import type { HardState, LogPoint } from "@ordomq/raft";
import type { Disk, DiskFile } from "./disk.js";
import { replaceFile, unwrap, wrap } from "./envelope.js";
import { damaged } from "./store-error.js";

const COPY_BYTES = 2048;
const SLOT_BYTES = 2 * COPY_BYTES;
const FILE_BYTES = 2 * SLOT_BYTES;

export interface VoteRecord {
  readonly serial: number;
  readonly hardState: HardState;
  readonly mark: LogPoint;
}

export class VoteFile {
  readonly #file: DiskFile;
  #record: VoteRecord;

  private constructor(file: DiskFile, record: VoteRecord) {
    this.#file = file;
    this.#record = record;
  }

  static async create(disk: Disk, path: string): Promise<void> {
    const hardState = { term: 0, vote: null, recovering: false };
    const slot = encodeSlot({ serial: 0, hardState, mark: { index: 0, term: 0 } });
    await replaceFile(disk, path, Buffer.concat([slot, slot]));
  }

  /** Changes nothing. Returns null when there is no such file. */
  static async open(disk: Disk, path: string): Promise<VoteFile | null> {
    const file = await disk.open(path);
    if (file === null) return null;
    try {
      const bytes = await file.read(0, FILE_BYTES);
      const copies = [0, 1, 2, 3].flatMap((i) => unwrap("OMQV", bytes.subarray(i * COPY_BYTES), path) ?? []);
      const newest = copies.map(decodeRecord).toSorted((a, b) => b.serial - a.serial)[0];
      if (newest === undefined || bytes.length < FILE_BYTES) throw damaged(path, "has lost the node's term and vote");
      return new VoteFile(file, newest);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  get hardState(): HardState {
    return this.#record.hardState;
  }

  get mark(): LogPoint {
    return this.#record.mark;
  }

  /** Makes durable the record that `open` found, which may have been only in the page cache. */
  async confirm(): Promise<void> {
    await this.#write(this.#record);
  }

  async saveMark(mark: LogPoint): Promise<void> {
    await this.#write({ ...this.#record, serial: this.#record.serial + 1, mark });
  }

  /** Goes to both slots, so that losing a whole block loses no vote. */
  async saveHardState(hardState: HardState): Promise<void> {
    await this.#write({ ...this.#record, serial: this.#record.serial + 1, hardState });
    await this.saveMark(this.mark);
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #write(record: VoteRecord): Promise<void> {
    await this.#file.write((record.serial % 2) * SLOT_BYTES, [encodeSlot(record)]);
    await this.#file.sync();
    this.#record = record;
  }
}

/** serial, term, mark index, mark term (u48 each), recovering (u8), the id voted for (UTF-8, empty for none). */
function encodeSlot({ serial, hardState, mark }: VoteRecord): Buffer {
  const vote = hardState.vote ?? "";
  const payload = Buffer.allocUnsafe(25 + Buffer.byteLength(vote));
  [serial, hardState.term, mark.index, mark.term].forEach((number, i) => payload.writeUIntLE(number, i * 6, 6));
  payload.writeUInt8(Number(hardState.recovering), 24);
  payload.write(vote, 25);
  const copy = wrap("OMQV", payload);
  const slot = Buffer.alloc(SLOT_BYTES);
  slot.set(copy, 0);
  slot.set(copy, COPY_BYTES);
  return slot;
}

function decodeRecord(payload: Buffer): VoteRecord {
  const number = (i: number): number => payload.readUIntLE(i * 6, 6);
  return {
    serial: number(0),
    hardState: { term: number(1), vote: payload.toString("utf8", 25) || null, recovering: payload[24] === 1 },
    mark: { index: number(2), term: number(3) },
  };
}
