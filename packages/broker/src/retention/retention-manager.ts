import { type HostedTopic, OrdoError } from "@ordomq/protocol";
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
import { type DiskPressure, diskPressureOf } from "./disk-pressure.js";
import { Expiry } from "./expiry.js";
import { LogTrimmer, type Outcome } from "./log-trimmer.js";
import { Uploader } from "./uploader.js";

/** A task that keeps failing, or freeing nothing, waits twice as long each time, up to this many check intervals. */
const MAX_BACKOFF_INTERVALS = 32;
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

interface Task {
  /** What is logged when the task begins to fail. */
  readonly warning: string;
  readonly run: () => Promise<Outcome>;
  /** Set for a task whose attempts are costly. */
  readonly backsOff?: boolean;
}

/**
 * Runs retention on the leader, in four loops: one expires messages, one frees the space of the log and the archives,
 * one uploads archives, and one claims their folder in the bucket.
 * Every decision is a log entry, so all replicas keep the same messages.
 */
export class RetentionManager {
  readonly quorum: ArchiveQuorum;
  /** Null without a bucket. */
  readonly uploader: Uploader | null;
  readonly #dependencies: RetentionDependencies;
  readonly #expiry: Expiry;
  readonly #trimmer: LogTrimmer;
  readonly #compactor: Compactor;
  #freedAtMs = -Infinity;

  constructor(dependencies: RetentionDependencies) {
    const { leader, node, members, onMissed } = dependencies;
    const { objectStore, bucketFolder } = node.archives;
    this.quorum = new ArchiveQuorum(leader, node, members);
    this.uploader = objectStore && bucketFolder ? new Uploader(leader, node.archives, objectStore) : null;
    const rest = (): Promise<void> => node.archives.pacer.rest(this.#pressure.isUrgent);
    const archiver = new Archiver(leader, node.archives, this.quorum, rest);
    this.#dependencies = dependencies;
    this.#expiry = new Expiry(leader, onMissed);
    this.#compactor = new Compactor(leader, archiver);
    this.#trimmer = new LogTrimmer({
      ...dependencies,
      archiver,
      rest,
      expireDue: () => this.#expireDue(),
      bucketKeepsUp: () => this.uploader?.waiting.every(({ archive }) => archive.uploadedTo !== "") === true,
    });
  }

  /** The loops run until the leadership ends. */
  start(): void {
    const { uploader } = this;
    const compactor = this.#compactor;
    this.#loop({ warning: "messages do not expire", run: () => this.#expireDue().then(idle) });
    // These write archives, so they take turns. Deleting archives comes first, since it needs no room.
    this.#loop(
      { warning: "expired archives are not deleted", run: () => compactor.removeExpired().then(freedIf) },
      { warning: "the log is not trimmed", run: () => this.#trimmer.trimDue(this.#pressure), backsOff: true },
      {
        warning: "archives are not compacted",
        run: () => compactor.rewriteSome(this.#pressure.spareBytes).then(freedIf),
        backsOff: true,
      },
      { warning: "nothing can be deleted by force", run: () => this.#deleteByForce(), backsOff: true },
    );
    if (uploader === null) return;
    this.#loop({ warning: "archives are not uploaded", run: () => uploader.step().then(idle) });
    // Uploads can take hours, and a copy of this broker group must see its claims meanwhile.
    this.#loop({ warning: "the bucket's folder is not claimed", run: () => uploader.claims.renewIfDue().then(idle) });
  }

  get #canExpire(): boolean {
    return this.#dependencies.leader.leadership.state.format >= formatOf("expireMessages");
  }

  get #pressure(): DiskPressure {
    return diskPressureOf(this.#dependencies.leader, this.#dependencies.members);
  }

  /** Runs the tasks in turn at every check, and again at once for as long as one frees space. */
  #loop(...tasks: Task[]): void {
    const { leadership, context } = this.#dependencies.leader;
    const { clock, config } = context;
    const attempts = tasks.map((task) => this.#attemptOf(task));
    const loop = async (): Promise<void> => {
      for (let again = false; await leadership.sleep(again ? 0 : config.retention.checkEveryMs);) {
        again = false;
        for (const attempt of attempts) {
          if ((await attempt()) !== "freed") continue;
          this.#freedAtMs = clock.now();
          // With little room, the next step must wait for the disks' reports to show what this one has written.
          again = this.#pressure.spareBytes > 2 * config.segmentBytes;
        }
      }
    };
    inBackground(loop(), context.halt);
  }

  #attemptOf({ warning, run, backsOff = false }: Task): () => Promise<Outcome> {
    const { leadership, context } = this.#dependencies.leader;
    let [setbacks, notBeforeMs] = [0, 0];
    return async (): Promise<Outcome> => {
      if (context.clock.now() < notBeforeMs) return "idle";
      const outcome = await run().catch((error: unknown): Outcome => {
        leadership.assertActive();
        if (!(error instanceof OrdoError)) throw error;
        if (setbacks === 0) context.log.warn({ cause: error.message }, warning);
        return "futile";
      });
      setbacks = outcome === "futile" ? setbacks + 1 : 0;
      const intervals = backsOff && setbacks > 0 ? Math.min(MAX_BACKOFF_INTERVALS, 2 ** setbacks) : 0;
      notBeforeMs = context.clock.now() + intervals * context.config.retention.checkEveryMs;
      return outcome;
    };
  }

  async #expireDue(): Promise<void> {
    const { keepMs } = this.#dependencies.leader.context.config.retention;
    if (this.#canExpire) await this.#expiry.expireDue(this.#pressure.isDeletingTime ? keepMs : Infinity);
  }

  /** Deletes about a segment's worth of the oldest messages on the disks, if nothing else has freed any space. */
  async #deleteByForce(): Promise<Outcome> {
    const { context, leadership } = this.#dependencies.leader;
    const { isForced, spareBytes } = this.#pressure;
    if (!isForced || context.clock.now() < this.#freedAtMs + DISK_REPORT_MS) return "idle";
    const archived = endOfOldestArchives(leadership.state.topics.all().filter(isOnDisk), context.config.segmentBytes);
    const through = archived ?? this.#trimmer.oldestSegmentEnd;
    if (through === undefined) return "idle";
    context.log.warn({ through }, "the disk is nearly full, so messages are deleted before their time");
    if (this.#canExpire) await this.#expiry.expireByForce(through, isOnDisk);
    if (archived === undefined) return this.#trimmer.trim(through, "force", spareBytes);
    return (await this.#compactor.removeExpired()) ? "freed" : "futile";
  }
}

function idle(): Outcome {
  return "idle";
}

function freedIf(hasChanged: boolean): Outcome {
  return hasChanged ? "freed" : "idle";
}

/** Expiry takes the start of a queue. For any other topic it would first take what is in the bucket, and free nothing. */
function isOnDisk({ archives }: HostedTopic): boolean {
  return archives.every(({ uploadedTo }) => uploadedTo === "");
}

/** The last entry of the oldest archives that have this many bytes together, or of all if they have fewer. */
function endOfOldestArchives(topics: readonly HostedTopic[], bytes: number): LogIndex | undefined {
  let [through, left]: [LogIndex | undefined, number] = [undefined, bytes];
  for (const archive of topics.flatMap(({ archives }) => archives).toSorted((a, b) => a.lastIndex - b.lastIndex)) {
    if (left > 0) through = archive.lastIndex;
    left -= archive.dataBytes;
  }
  return through;
}
