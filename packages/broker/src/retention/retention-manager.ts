import { messageOf, OrdoError } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { Condition } from "@ordomq/runtime";
import type { LeaderServices } from "../leader-services.js";
import { inBackground, type LeadershipListener } from "../leader/leadership.js";
import { decodeCommand } from "../state/command.js";
import { truncatePrefix } from "./truncate-prefix.js";

const MAX_SEGMENTS_PER_STEP = 8;
/** The rest after a forced step that had to keep most of what it removed, in checks. */
const BACKOFF_INTERVALS = 60;
const CLOCK_SLACK_MS = 10_000;

/** Decides when the oldest segments of the log go. Every replica then lets go of the same entries. */
export class RetentionManager implements LeadershipListener {
  readonly #leader: LeaderServices;
  readonly #changes: Condition;
  #lastProblem = "";

  constructor(leader: LeaderServices) {
    this.#leader = leader;
    this.#changes = new Condition(leader.context.clock);
    leader.leadership.addListener(this);
    inBackground(this.#run(), leader.context.halt);
  }

  onLeadershipEnd(): void {
    this.#changes.notifyAll();
  }

  async #run(): Promise<void> {
    const { leadership, context } = this.#leader;
    for (let intervals = 1; ;) {
      if (await this.#changes.until(() => leadership.ended, intervals * context.config.retention.checkEveryMs)) return;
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

  /** Returns how many checks' time to rest. */
  async #step(): Promise<number> {
    const { leadership, context, features, monitor, node } = this.#leader;
    const { keepMs, hours, urgentPercent, forcedPercent } = context.config.retention;
    const nowMs = leadership.wallMs;
    const disks = monitor.members().filter(({ reachable }) => reachable);
    const usedPercent = Math.max(...disks.map(({ disk }) => disk?.usedPercent ?? 0));
    const forced = usedPercent >= forcedPercent;
    if (!forced && usedPercent < urgentPercent && !hours.includes(new Date(nowMs).getHours())) return 1;
    // A node that brims is spared new entries, unless all do.
    const levels = disks.flatMap(({ disk }) => disk ?? []);
    const spareBytes =
      Math.min(
        ...levels
          .filter(({ critical }) => !critical || levels.every((each) => each.critical))
          .map(({ freeBytes }) => freeBytes),
      ) / 2;
    const segments = Math.min(MAX_SEGMENTS_PER_STEP, Math.floor(spareBytes / context.config.segmentBytes));
    const ends = node.store.segmentFirstIndexes
      .map((first) => first - 1)
      .filter((end) => end > leadership.state.logStart && end < node.replica.readableIndex)
      .slice(0, Math.max(1, segments));
    let expired: LogIndex | undefined;
    for (const end of ends) {
      if ((await this.#timeOf(end)) + keepMs > nowMs) break;
      expired = end;
    }
    const through = expired ?? (forced ? ends[0] : undefined);
    if (through === undefined) return 1;
    await features.require("truncatePrefix");
    // Held messages are appended again before their segment goes. A disk that ran out midway could commit nothing more.
    if (segments === 0 && (await truncatePrefix(this.#leader, through, true)).keptBytes > spareBytes) {
      context.log.warn(
        { through },
        "expired messages are not deleted, since the disks have no room to move the delayed ones among them",
      );
      return BACKOFF_INTERVALS;
    }
    const { bytes, keptBytes } = await truncatePrefix(this.#leader, through);
    const about = { through, bytes, keptBytes };
    if (expired === undefined)
      context.log.warn(about, "the disk is nearly full, so messages are deleted before their time");
    else context.log.info(about, "expired messages are deleted");
    if (expired === undefined && 2 * keptBytes > bytes) return BACKOFF_INTERVALS;
    return expired === ends[MAX_SEGMENTS_PER_STEP - 1] && expired !== undefined ? 0 : 1;
  }

  /** A time that this entry is no younger than. */
  async #timeOf(index: LogIndex): Promise<number> {
    const { leadership, node } = this.#leader;
    for (let from = index; ;) {
      const entries = (await node.replica.read(from, 4096, node.replica.readableIndex)) ?? [];
      const command = entries.find(({ kind }) => kind === "command");
      if (command !== undefined) {
        const { timeMs, clockUncertaintyMs } = decodeCommand(command.data);
        // A time that has still not come was a fast clock's.
        return timeMs + clockUncertaintyMs > leadership.wallMs + CLOCK_SLACK_MS ? timeMs : timeMs + clockUncertaintyMs;
      }
      if (entries.length === 0) return leadership.state.time.logMs;
      from += entries.length;
    }
  }
}
