/**
 * Stores the hard state and the durable watermark, which is the last log entry that is recorded as durable.
 *
 * The file has two slots that are overwritten in turn, so a torn write leaves the record before it intact. Each slot
 * holds its record twice, in two blocks, so a lost block cannot look like a torn write and silently bring back an older
 * vote or watermark.
 */
import type { HardState, LogPoint } from "@ordomq/raft";
import { BLOCK_BYTES, type Disk, type DiskFile, readUpToBadBlock, withFile } from "./disk.js";
import { parseVerified, type ReadFailure, replaceFile, unwrap, wrap } from "./envelope.js";
import { StoreCorrupted } from "./store-error.js";

const COPY_BYTES = BLOCK_BYTES;
const SLOT_BYTES = 2 * COPY_BYTES;
const FILE_BYTES = 2 * SLOT_BYTES;

export interface VoteRecord {
  readonly sequence: number;
  readonly hardState: HardState;
  readonly durableWatermark: LogPoint;
}

export function lostVote(path: string): StoreCorrupted {
  return new StoreCorrupted(path, "has lost the node's term and vote");
}

export class VoteFile {
  readonly #file: DiskFile;
  #record: VoteRecord;

  private constructor(file: DiskFile, record: VoteRecord) {
    this.#file = file;
    this.#record = record;
  }

  static async create(
    disk: Disk,
    path: string,
    hardState: HardState,
    durableWatermark: LogPoint = { index: 0, term: 0 },
  ): Promise<void> {
    const slot = encodeSlot({ sequence: 0, hardState, durableWatermark });
    await replaceFile(disk, path, Buffer.concat([slot, slot]));
  }

  /** Reads the newest valid record. */
  static async read(disk: Disk, path: string): Promise<VoteRecord | ReadFailure> {
    const blocks = await withFile(disk, path, async (file) =>
      (await file.size()) < FILE_BYTES
        ? []
        : Promise.all([0, 1, 2, 3].map((i) => readUpToBadBlock(file, i * COPY_BYTES, COPY_BYTES))),
    );
    if (blocks === null) return "missing";
    if (blocks.length === 0) return "corrupt";
    if (blocks.every((block) => block.length === 0)) return "unreadable";
    const records: VoteRecord[] = [];
    for (const slot of [blocks.slice(0, 2), blocks.slice(2)]) {
      const copies = slot.flatMap((block) => unwrap("OMQV", block, path) ?? []);
      // An unreadable slot may hold the newest record. A torn slot can be ignored, since its write never completed.
      if (copies.length === 0 && slot.some((block) => block.length === 0)) return "corrupt";
      records.push(...copies.map((copy) => parseVerified(path, () => decodeRecord(copy))));
    }
    return records.toSorted((a, b) => b.sequence - a.sequence)[0] ?? "corrupt";
  }

  /** Opens the file and rewrites the record that it finds, which may have been only in the page cache. */
  static async open(disk: Disk, path: string): Promise<VoteFile> {
    const record = await VoteFile.read(disk, path);
    const file = typeof record === "string" ? null : await disk.open(path);
    if (typeof record === "string" || file === null) throw lostVote(path);
    const votes = new VoteFile(file, record);
    try {
      await votes.#write(record);
      return votes;
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  get hardState(): HardState {
    return this.#record.hardState;
  }

  get durableWatermark(): LogPoint {
    return this.#record.durableWatermark;
  }

  async saveWatermark(durableWatermark: LogPoint): Promise<void> {
    await this.#write({ ...this.#record, sequence: this.#record.sequence + 1, durableWatermark });
  }

  /** Writes to both slots, so that losing a whole slot loses no vote. */
  async saveHardState(hardState: HardState): Promise<void> {
    await this.#write({ ...this.#record, sequence: this.#record.sequence + 1, hardState });
    await this.saveWatermark(this.durableWatermark);
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #write(record: VoteRecord): Promise<void> {
    await this.#file.write((record.sequence % 2) * SLOT_BYTES, [encodeSlot(record)]);
    await this.#file.sync();
    this.#record = record;
  }
}

/**
 * The payload is the sequence number, the term, the watermark's index and term, and the repair target's index and term
 * or zeros (u48 each), then `recovering` (u8) and the id voted for (UTF-8, empty for none).
 */
function encodeSlot({ sequence, hardState, durableWatermark }: VoteRecord): Buffer {
  const vote = hardState.vote ?? "";
  const numbers = [
    sequence,
    hardState.term,
    durableWatermark.index,
    durableWatermark.term,
    hardState.repairTarget?.index,
    hardState.repairTarget?.term,
  ];
  const payload = Buffer.allocUnsafe(37 + Buffer.byteLength(vote));
  numbers.forEach((number, i) => payload.writeUIntLE(number ?? 0, i * 6, 6));
  payload.writeUInt8(Number(hardState.recovering), 36);
  payload.write(vote, 37);
  const copy = wrap("OMQV", payload);
  const slot = Buffer.alloc(SLOT_BYTES);
  slot.set(copy, 0);
  slot.set(copy, COPY_BYTES);
  return slot;
}

function decodeRecord(payload: Buffer): VoteRecord {
  if (payload.length < 37) throw new Error("it is truncated");
  const number = (i: number): number => payload.readUIntLE(i * 6, 6);
  return {
    sequence: number(0),
    hardState: {
      term: number(1),
      vote: payload.toString("utf8", 37) || null,
      recovering: payload[36] === 1,
      repairTarget: number(4) === 0 ? null : { index: number(4), term: number(5) },
    },
    durableWatermark: { index: number(2), term: number(3) },
  };
}
