import type { Ballast } from "@ordomq/commitlog";
import type { DiskUsage } from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";

const POLL_INTERVAL_MS = 500;
/** Free space is critical when it is below both of these. */
const CRITICAL_FREE = { bytes: 256 * 1024 * 1024, percent: 2 } as const;

/**
 * Polls the disk usage of the store's two directories and reports the higher. While there is space, it restores the
 * ballast.
 */
export class DiskMonitor {
  readonly #context: NodeContext;
  readonly #ballast: Ballast;
  #usage: DiskUsage = { usedPercent: 0, full: false, critical: false, freeBytes: 0 };
  #timer: Timer | null = null;
  #stopped = false;

  constructor(context: NodeContext, ballast: Ballast) {
    this.#context = context;
    this.#ballast = ballast;
  }

  get usage(): DiskUsage {
    return this.#usage;
  }

  /** Resolves after the first poll. */
  async start(): Promise<void> {
    const { config, clock, log, halt } = this.#context;
    const spaces = await Promise.all(
      [config.storeDirectory, config.logDirectory].map((path) => this.#ballast.disk.space(path)),
    );
    // A file system that reports no size is taken to have room.
    const usedPercent = Math.max(
      ...spaces.map(({ usedBytes, freeBytes }) => (100 * usedBytes) / (usedBytes + freeBytes) || 0),
    );
    const full = usedPercent >= config.retention.fullPercent;
    const critical =
      usedPercent > 100 - CRITICAL_FREE.percent && spaces.some(({ freeBytes }) => freeBytes < CRITICAL_FREE.bytes);
    const fields = { usedPercent: Math.round(usedPercent), limit: config.retention.fullPercent };
    if (full && !this.#usage.full)
      log.error(fields, "the disk is full; free some space, shorten a retention time, or consume a backlog");
    if (!full && this.#usage.full) log.info(fields, "the disk has free space again");
    this.#usage = {
      usedPercent,
      full,
      critical,
      freeBytes: Math.min(...spaces.map((space) => space.freeBytes), Number.MAX_SAFE_INTEGER),
    };
    if (!full && !critical) await this.#ballast.refill();
    if (!this.#stopped) this.#timer = clock.after(POLL_INTERVAL_MS, () => void this.start().catch(halt));
  }

  stop(): void {
    this.#stopped = true;
    this.#timer?.cancel();
  }
}
