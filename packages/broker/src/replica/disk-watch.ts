import type { Reserve } from "@ordomq/commitlog";
import type { DiskLevel, Timer } from "@ordomq/protocol";
import type { Context } from "../context.js";

const LOOK_EVERY_MS = 500;
/** Free space is critical when it is below both of these. */
const BRIM = { bytes: 256 * 1024 * 1024, percent: 2 } as const;

/**
 * Polls the disk usage of the store's two directories and reports the higher. While there is space, it restores the
 * ballast.
 */
export class DiskWatch {
  readonly #context: Context;
  readonly #reserve: Reserve;
  #level: DiskLevel = { usedPercent: 0, full: false, brimming: false, freeBytes: 0 };
  #timer: Timer | null = null;
  #stopped = false;

  constructor(context: Context, reserve: Reserve) {
    this.#context = context;
    this.#reserve = reserve;
  }

  get level(): DiskLevel {
    return this.#level;
  }

  /** Resolves after the first poll. */
  async start(): Promise<void> {
    const { config, clock, log, halt } = this.#context;
    const spaces = await Promise.all(
      [config.storeDirectory, config.logDirectory].map((path) => this.#reserve.disk.space(path)),
    );
    // A file system that reports no size is taken to have room.
    const usedPercent = Math.max(
      ...spaces.map(({ usedBytes, freeBytes }) => (100 * usedBytes) / (usedBytes + freeBytes) || 0),
    );
    const full = usedPercent >= config.retention.fullPercent;
    const brimming = usedPercent > 100 - BRIM.percent && spaces.some(({ freeBytes }) => freeBytes < BRIM.bytes);
    const about = { usedPercent: Math.round(usedPercent), limit: config.retention.fullPercent };
    if (full && !this.#level.full) log.error(about, "the disk is full; free some space, or shorten fileReservedTime");
    if (!full && this.#level.full) log.info(about, "the disk has room again");
    this.#level = {
      usedPercent,
      full,
      brimming,
      freeBytes: Math.min(...spaces.map((space) => space.freeBytes), Number.MAX_SAFE_INTEGER),
    };
    if (!full && !brimming) await this.#reserve.refill();
    if (!this.#stopped) this.#timer = clock.after(LOOK_EVERY_MS, () => void this.start().catch(halt));
  }

  stop(): void {
    this.#stopped = true;
    this.#timer?.cancel();
  }
}
