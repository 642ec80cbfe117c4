import { type DiskUsage, messageOf, OrdoError } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { MemberReports } from "../leader/member-reports.js";
import type { NodeServices } from "../leader/node-services.js";
import { decodeEntry } from "../state/entry-data.js";
import { truncatePrefix } from "./truncate-prefix.js";

const MAX_SEGMENTS_PER_STEP = 8;
/** How many check intervals to wait after a step that could free little or nothing. */
const BACKOFF_INTERVALS = 60;
const CLOCK_SLACK_MS = 10_000;

export interface RetentionDependencies {
  readonly leader: LeaderContext;
  readonly node: Pick<NodeServices, "store" | "replica">;
  readonly logFormat: LogFormatGate;
  readonly members: MemberReports;
  /** Called as a truncation is applied, before any later entry is. */
  readonly onTruncated: () => void;
}

/**
 * Decides when the oldest segments of the log are deleted. The decision is a log entry, so every replica deletes the
 * same prefix.
 */
export class RetentionManager {
  readonly #dependencies: RetentionDependencies;
  #lastProblem = "";

  constructor(dependencies: RetentionDependencies) {
    this.#dependencies = dependencies;
  }

  /** Runs until the leadership ends. */
  async run(): Promise<void> {
    const { leadership, context } = this.#dependencies.leader;
    let intervals = 1;
    while (await leadership.sleep(intervals * context.config.retention.checkEveryMs)) {
      intervals = await this.#step().catch((error: unknown) => {
        if (!(error instanceof OrdoError) || !["UNSUPPORTED_VERSION", "LIMIT_EXCEEDED"].includes(error.code))
          throw error;
        if (error.message !== this.#lastProblem)
          context.log.warn({ cause: messageOf(error) }, "expired messages are not deleted");
        this.#lastProblem = error.message;
        return 1;
      });
    }
  }

  /** Deletes what is due. Returns how many check intervals to wait before the next step. */
  async #step(): Promise<number> {
    const { leader, node, logFormat, members, onTruncated: onApplied } = this.#dependencies;
    const { leadership, context } = leader;
    const { keepMs, hours, urgentPercent, forcedPercent } = context.config.retention;
    const nowMs = leadership.wallMs;
    const disks = members().flatMap(({ reachable, disk }) => (reachable && disk) || []);
    const usedPercent = Math.max(0, ...disks.map((disk) => disk.usedPercent));
    const forced = usedPercent >= forcedPercent;
    if (!forced && usedPercent < urgentPercent && !hours.includes(new Date(nowMs).getHours())) return 1;
    const spareBytes = spareBytesOf(disks);
    const segments = Math.min(MAX_SEGMENTS_PER_STEP, Math.floor(spareBytes / context.config.segmentBytes));
    const segmentEnds = node.store.segmentFirstIndexes
      .map((first) => first - 1)
      .filter((end) => end > leadership.state.logStart && end < node.replica.readableIndex)
      .slice(0, Math.max(1, segments));
    let expired: LogIndex | undefined;
    for (const end of segmentEnds) {
      if ((await this.#latestTimeOf(end)) + keepMs > nowMs) break;
      expired = end;
    }
    const through = expired ?? (forced ? segmentEnds[0] : undefined);
    if (through === undefined) return 1;
    await logFormat.require("truncatePrefix");
    const truncate = (dryRun: boolean): ReturnType<typeof truncatePrefix> =>
      truncatePrefix(leader, node, { through, dryRun, onApplied });
    // Pending scheduled messages are copied before their segment is deleted. A disk that filled up during the copy
    // could not commit the deletion.
    if (segments === 0 && (await truncate(true)).keptBytes > spareBytes) {
      context.log.warn(
        { through },
        "expired messages are not deleted, since the disks have no room to move the delayed ones among them",
      );
      return BACKOFF_INTERVALS;
    }
    const { bytes, keptBytes } = await truncate(false);
    if (expired === undefined) {
      context.log.warn(
        { through, bytes, keptBytes },
        "the disk is nearly full, so messages are deleted before their time",
      );
      return 2 * keptBytes > bytes ? BACKOFF_INTERVALS : 1;
    }
    context.log.info({ through, bytes, keptBytes }, "expired messages are deleted");
    return expired === segmentEnds[MAX_SEGMENTS_PER_STEP - 1] ? 0 : 1;
  }

  /** The latest time at which this entry can have been written. An entry with no timestamp takes that of the next. */
  async #latestTimeOf(index: LogIndex): Promise<number> {
    const { leader, node } = this.#dependencies;
    const { leadership } = leader;
    for (let from = index; ;) {
      const entries = (await node.replica.read(from, 4096, node.replica.readableIndex)) ?? [];
      const command = entries.find(({ kind }) => kind === "command");
      if (command !== undefined) {
        const { timeMs, clockUncertaintyMs } = decodeEntry(command.data);
        // An upper bound that still lies in the future came from a fast clock.
        return timeMs + clockUncertaintyMs > leadership.wallMs + CLOCK_SLACK_MS ? timeMs : timeMs + clockUncertaintyMs;
      }
      if (entries.length === 0) return leadership.state.time.logMs;
      from += entries.length;
    }
  }
}

/**
 * Half the free space of the fullest disk. The leader stops replicating to nodes whose disks are nearly full, so those
 * are ignored, unless every disk is nearly full.
 */
function spareBytesOf(disks: readonly DiskUsage[]): number {
  const replicated = disks.every(({ critical }) => critical) ? disks : disks.filter(({ critical }) => !critical);
  return Math.min(...replicated.map(({ freeBytes }) => freeBytes)) / 2;
}
