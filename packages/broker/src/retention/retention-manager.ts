import { type DiskUsage, type HostedTopic, OrdoError } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground } from "../leader/leadership.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { MemberReports } from "../leader/member-reports.js";
import type { NodeServices } from "../leader/node-services.js";
import { formatOf } from "../state/command.js";
import { ArchiveQuorum } from "./archive-quorum.js";
import { Archiver } from "./archiver.js";
import { Compactor } from "./compactor.js";
import { Expiry } from "./expiry.js";
import { LogSurvey } from "./log-survey.js";
import { replayPrefix } from "./replay-prefix.js";
import { trimLog, truncatePrefix } from "./trim-log.js";
import { Uploader } from "./uploader.js";

const MAX_SEGMENTS_PER_STEP = 8;
/** How many check intervals to leave the log alone after a step that could free little or nothing. */
const BACKOFF_INTERVALS = 60;
/** The members' reports of their disks show what has been freed within this time. */
const DISK_REPORT_MS = 2000;

export interface RetentionDependencies {
  readonly leader: LeaderContext;
  readonly node: Pick<NodeServices, "store" | "replica" | "archives">;
  readonly logFormat: LogFormatGate;
  readonly members: MemberReports;
  /** Called as unacknowledged messages expire, before any later entry is applied. */
  readonly onMissed: () => void;
}

/** The disks of the members, as far as retention goes by them. */
interface Pressure {
  /** It is an hour of `deleteWhen`, or the disks are too full to wait for one. */
  readonly isDeletingTime: boolean;
  readonly isUrgent: boolean;
  readonly isForced: boolean;
  /** How much retention may write before it has freed anything. */
  readonly spareBytes: number;
}

interface Trim {
  /** The last entry to delete. */
  readonly through: LogIndex;
  readonly reason: "age" | "space" | "force";
}

/**
 * Runs retention on the leader, in three loops: one expires messages, one frees the space of the log and the archives,
 * and one uploads archives. Every decision is a log entry, so all replicas keep the same messages.
 */
export class RetentionManager {
  readonly quorum: ArchiveQuorum;
  /** Null without a bucket. */
  readonly uploader: Uploader | null;
  readonly #dependencies: RetentionDependencies;
  readonly #expiry: Expiry;
  readonly #log: LogSurvey;
  readonly #archiver: Archiver;
  readonly #compactor: Compactor;
  #trimsAgainAtMs = 0;
  #forcesAgainAtMs = 0;

  constructor(dependencies: RetentionDependencies) {
    const { leader, node, members, onMissed } = dependencies;
    const { objectStore, bucketFolder } = node.archives;
    this.quorum = new ArchiveQuorum(leader, node, members);
    this.uploader = objectStore && bucketFolder ? new Uploader(leader, node.archives, objectStore, bucketFolder) : null;
    this.#dependencies = dependencies;
    this.#expiry = new Expiry(leader, onMissed);
    this.#log = new LogSurvey(leader, node);
    this.#archiver = new Archiver(leader, node.archives, this.quorum);
    this.#compactor = new Compactor(leader, this.#archiver);
  }

  /** The loops run until the leadership ends. */
  start(): void {
    const { uploader } = this;
    this.#repeat("messages do not expire", () => this.#expireDue().then(() => false));
    this.#repeat("the space of old messages is not freed", () => this.#freeSpace());
    if (uploader !== null) this.#repeat("archives are not uploaded", () => uploader.step().then(() => false));
  }

  get #hasArchives(): boolean {
    return this.#dependencies.leader.leadership.state.format >= formatOf("trimLog");
  }

  get #pressure(): Pressure {
    const { leader, members } = this.#dependencies;
    const { hours, urgentPercent, forcedPercent } = leader.context.config.retention;
    const disks = members().flatMap(({ reachable, disk }) => (reachable && disk) || []);
    const usedPercent = Math.max(0, ...disks.map((disk) => disk.usedPercent));
    const isForced = usedPercent >= forcedPercent;
    const isUrgent = isForced || usedPercent >= urgentPercent;
    const isDeletingTime = isUrgent || hours.includes(new Date(leader.leadership.wallMs).getHours());
    return { isDeletingTime, isUrgent, isForced, spareBytes: spareBytesOf(disks) };
  }

  /** `step` resolves with true if it should run again at once. A problem is logged when it first occurs. */
  #repeat(warning: string, step: () => Promise<boolean>): void {
    const { leadership, context } = this.#dependencies.leader;
    const loop = async (): Promise<void> => {
      for (
        let [again, warned] = [false, false];
        await leadership.sleep(again ? 0 : context.config.retention.checkEveryMs);
      ) {
        try {
          [again, warned] = [await step(), false];
        } catch (error) {
          leadership.assertActive();
          if (!(error instanceof OrdoError)) throw error;
          if (!warned) context.log.warn({ cause: error.message }, warning);
          [again, warned] = [false, true];
        }
      }
    };
    inBackground(loop(), context.halt);
  }

  async #expireDue(): Promise<void> {
    const { keepMs } = this.#dependencies.leader.context.config.retention;
    if (this.#hasArchives) await this.#expiry.expireDue(this.#pressure.isDeletingTime ? keepMs : Infinity);
  }

  /** Archives go first, since deleting them needs no room. */
  async #freeSpace(): Promise<boolean> {
    const { clock, config } = this.#dependencies.leader.context;
    let failure: unknown = null;
    const compacted = await this.#compactor.step(this.#pressure.spareBytes).catch((error: unknown) => {
      failure = error;
      return false;
    });
    const pressure = this.#pressure;
    const due = await this.#dueTrim(pressure);
    const trimmed = due !== null && (await this.#trim(due, pressure));
    const forces = pressure.isForced && !compacted && !trimmed && clock.now() >= this.#forcesAgainAtMs;
    if (forces) await this.#deleteByForce(pressure);
    if (forces || compacted || trimmed)
      this.#forcesAgainAtMs = Math.max(this.#forcesAgainAtMs, clock.now() + DISK_REPORT_MS);
    if (failure !== null && !trimmed) throw failure;
    // The disks' reports take a moment to show what has been written and freed.
    return (compacted || trimmed) && pressure.spareBytes > 2 * config.segmentBytes;
  }

  /**
   * Segments leave the log at the broker's retention time. The oldest leaves sooner if half of the log's messages have
   * expired, or if a disk is filling up and that frees space.
   */
  async #dueTrim({ isDeletingTime, isUrgent, spareBytes }: Pressure): Promise<Trim | null> {
    const { config, clock } = this.#dependencies.leader.context;
    const count = Math.min(MAX_SEGMENTS_PER_STEP, Math.floor(spareBytes / config.segmentBytes));
    const ends = this.#log.segmentEnds.slice(0, Math.max(1, count));
    const [oldest] = ends;
    if (oldest === undefined || clock.now() < this.#trimsAgainAtMs) return null;
    const old = isDeletingTime ? await this.#log.lastOlderThan(config.retention.keepMs, ends) : undefined;
    if (old !== undefined) return { through: old, reason: "age" };
    if (!this.#hasArchives) return null;
    const { all, expired } = await this.#log.messageBytes();
    const isWasteful = expired >= config.segmentBytes && (isUrgent || 2 * expired >= all);
    return isWasteful || (isUrgent && this.uploader?.waiting.length === 0)
      ? { through: oldest, reason: "space" }
      : null;
  }

  /** Returns whether the prefix is gone. */
  async #trim({ through, reason }: Trim, { spareBytes }: Pressure): Promise<boolean> {
    const { leader, node, logFormat, onMissed } = this.#dependencies;
    const { log, config } = leader.context;
    await logFormat.require("truncatePrefix");
    // What is due must not be archived just before it expires.
    await this.#expireDue();
    // A disk that filled up during the copying could not commit the deletion.
    if (spareBytes < config.segmentBytes) {
      const { keptBytes = 0, unexpiredBytes = 0 } = (await replayPrefix(leader, node, through, true))?.sizes ?? {};
      if (keptBytes + (this.#hasArchives ? unexpiredBytes : 0) > spareBytes) {
        log.warn({ through }, "the log is not trimmed, since the disks have no room to move what is still wanted");
        return this.#backOff();
      }
    }
    const prefix = await replayPrefix(leader, node, through, false);
    if (prefix === null) return false;
    if (this.#hasArchives) await trimLog(leader, this.#archiver, prefix);
    else if (!(await truncatePrefix(leader, prefix, reason === "force", onMissed))) {
      this.#backOff();
      await logFormat.require("trimLog");
      return false;
    }
    log.info({ through, ...prefix.sizes }, "the oldest segments have left the log");
    // Otherwise a log of pending delayed messages would be copied round and round.
    if (reason !== "age" && 2 * prefix.sizes.keptBytes > prefix.sizes.bytes) this.#backOff();
    return true;
  }

  /** Deletes about a segment's worth of the oldest messages that take space on the disks. */
  async #deleteByForce(pressure: Pressure): Promise<void> {
    const { context, leadership } = this.#dependencies.leader;
    const archives = leadership.state.topics.all().flatMap((hosted) => (isOnDisk(hosted) ? hosted.archives : []));
    let bytes = 0;
    const last = archives
      .toSorted((a, b) => a.lastIndex - b.lastIndex)
      .find(({ dataBytes }, i) => (bytes += dataBytes) >= context.config.segmentBytes || i === archives.length - 1);
    const [segmentEnd] = last === undefined ? this.#log.segmentEnds : [];
    const through = last?.lastIndex ?? segmentEnd;
    if (through === undefined) return;
    context.log.warn({ through }, "the disk is nearly full, so messages are deleted before their time");
    if (this.#hasArchives) await this.#expiry.expireByForce(through, isOnDisk);
    await this.#compactor.step(0);
    if (segmentEnd === undefined) return;
    this.#trimsAgainAtMs = 0;
    await this.#trim({ through: segmentEnd, reason: "force" }, pressure);
    this.#forcesAgainAtMs = this.#trimsAgainAtMs;
  }

  #backOff(): false {
    const { clock, config } = this.#dependencies.leader.context;
    this.#trimsAgainAtMs = clock.now() + BACKOFF_INTERVALS * config.retention.checkEveryMs;
    return false;
  }
}

/** Expiry takes the start of a queue. For any other topic it would first take what is in the bucket, and free nothing. */
function isOnDisk({ archives }: HostedTopic): boolean {
  return archives.every(({ uploadedTo }) => uploadedTo === "");
}

/**
 * Half the free space of the fullest disk. The leader stops replicating to nodes whose disks are nearly full, so those
 * are ignored, unless every disk is nearly full.
 */
function spareBytesOf(disks: readonly DiskUsage[]): number {
  const replicated = disks.every(({ critical }) => critical) ? disks : disks.filter(({ critical }) => !critical);
  return Math.min(...replicated.map(({ freeBytes }) => freeBytes)) / 2;
}
