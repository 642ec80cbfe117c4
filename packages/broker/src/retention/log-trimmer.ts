import type { LogIndex } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { NodeServices } from "../leader/node-services.js";
import { formatOf } from "../state/command.js";
import type { Archiver } from "./archiver.js";
import type { DiskPressure } from "./disk-pressure.js";
import { LogSurvey } from "./log-survey.js";
import { replayPrefix } from "./replay-prefix.js";
import { trimLog, truncatePrefix } from "./trim-log.js";

const MAX_SEGMENTS_PER_STEP = 8;

export interface TrimmerParts {
  readonly leader: LeaderContext;
  readonly node: Pick<NodeServices, "store" | "replica">;
  readonly logFormat: LogFormatGate;
  readonly archiver: Archiver;
  readonly rest: () => Promise<void>;
  readonly expireDue: () => Promise<void>;
  /** Whether there is a bucket, and it has every archive. */
  readonly bucketKeepsUp: () => boolean;
  readonly onMissed: () => void;
}

/** An attempt is futile if it has freed little or nothing, and another would only repeat the copying. */
export type Outcome = "idle" | "freed" | "futile";

/** Decides when the oldest segments leave the log, and has them leave. */
export class LogTrimmer {
  readonly #parts: TrimmerParts;
  readonly #log: LogSurvey;

  constructor(parts: TrimmerParts) {
    this.#parts = parts;
    this.#log = new LogSurvey(parts.leader, parts.node);
  }

  /** The last entry of the oldest segment, unless that is still being written. */
  get oldestSegmentEnd(): LogIndex | undefined {
    return this.#log.segmentEnds[0];
  }

  /**
   * Segments leave the log at the broker's retention time. The oldest leaves sooner if half of the log's messages have
   * expired, or if a disk is filling up and that frees space.
   */
  async trimDue({ isDeletingTime, isUrgent, spareBytes }: DiskPressure): Promise<Outcome> {
    const { segmentBytes, retention } = this.#parts.leader.context.config;
    // Without archives, one held message would keep all the segments of its step.
    const count = this.#canArchive ? Math.min(MAX_SEGMENTS_PER_STEP, Math.floor(spareBytes / segmentBytes)) : 1;
    const ends = this.#log.segmentEnds.slice(0, Math.max(1, count));
    const old = isDeletingTime ? await this.#log.lastOlderThan(retention.keepMs, ends) : undefined;
    if (old !== undefined) return this.trim(old, "age", spareBytes);
    if (ends[0] === undefined || !this.#canArchive) return "idle";
    const { all, expired } = await this.#log.messageBytes();
    const isWasteful = expired >= segmentBytes && (isUrgent || 2 * expired >= all);
    return isWasteful || (isUrgent && this.#parts.bucketKeepsUp()) ? this.trim(ends[0], "space", spareBytes) : "idle";
  }

  async trim(through: LogIndex, reason: "age" | "space" | "force", spareBytes: number): Promise<Outcome> {
    const { leader, node, logFormat, archiver, rest, expireDue, onMissed } = this.#parts;
    const { log, config } = leader.context;
    await logFormat.require("truncatePrefix");
    // What is due must not be archived just before it expires.
    await expireDue();
    // A disk that filled up during the copying could not commit the deletion.
    if (spareBytes < config.segmentBytes) {
      const { keptBytes = 0, unexpiredBytes = 0 } =
        (await replayPrefix(leader, node, through, { dryRun: true, rest }))?.sizes ?? {};
      if (keptBytes + (this.#canArchive ? unexpiredBytes : 0) > spareBytes) {
        log.warn({ through }, "the log is not trimmed, since the disks have no room to move what is still wanted");
        return "futile";
      }
    }
    const prefix = await replayPrefix(leader, node, through, { dryRun: false, rest });
    if (prefix === null) return "idle";
    if (this.#canArchive) {
      await trimLog(leader, archiver, prefix);
    } else if (!(await truncatePrefix(leader, prefix, reason === "force", onMissed))) {
      // This throws, and names the member that is behind, unless the format has just risen.
      await logFormat.require("trimLog");
      return "idle";
    }
    log.info({ through, ...prefix.sizes }, "the oldest segments have left the log");
    // A log of pending delayed messages must not be copied round and round.
    return reason !== "age" && 2 * prefix.sizes.keptBytes > prefix.sizes.bytes ? "futile" : "freed";
  }

  get #canArchive(): boolean {
    return this.#parts.leader.leadership.state.format >= formatOf("trimLog");
  }
}
