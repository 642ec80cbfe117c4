import type { LogIndex } from "./types.js";

/** What a leader knows of one follower, and how much it may still send to it. */
export class Progress {
  /** The follower's log is durable and equal to the leader's through this index. */
  matchIndex: LogIndex = 0;
  /** The follower's durable watermark covers its log through this index, which is at most `matchIndex`. */
  watermarkIndex: LogIndex = 0;
  nextIndex: LogIndex;
  /** While probing, the leader sends one empty append at a time to find where the logs agree. */
  probe: "due" | "sent" | null = null;
  /** The host is reading entries from the disk for this follower. */
  loading = false;
  /** How many more bytes the leader may read from its disk for this follower. */
  catchUpBudgetBytes = 0;
  /** The index of the last snapshot that was sent while replication to this follower was paused. */
  sentSnapshotIndex = 0;
  /** The follower has replied in the current check-quorum period. */
  recentlyActive = false;
  /** The leader's tick count at the follower's last reply. */
  lastReplyTick = -Infinity;
  /** The newest heartbeat round that the follower has answered. */
  round = 0;
  /** Set while the follower counts toward no quorum. The entry at `barrierIndex` must first commit without it. */
  recovery: { readonly recoveryId: string; readonly barrierIndex: LogIndex } | null = null;
  /** The id of the follower's last finished recovery. */
  finishedRecoveryId = "";

  #inflight: { readonly lastIndex: LogIndex; readonly bytes: number }[] = [];
  #inflightBytes = 0;
  #watermarkAtLastHeartbeat: LogIndex | null = null;

  constructor(nextIndex: LogIndex) {
    this.nextIndex = nextIndex;
  }

  get inflightBytes(): number {
    return this.#inflightBytes;
  }

  sent(lastIndex: LogIndex, bytes: number): void {
    this.#inflight.push({ lastIndex, bytes });
    this.#inflightBytes += bytes;
    this.nextIndex = lastIndex + 1;
  }

  accepted(matchIndex: LogIndex): void {
    this.watermarkIndex = Math.max(this.watermarkIndex, matchIndex);
    this.synced(matchIndex);
  }

  synced(matchIndex: LogIndex): void {
    this.matchIndex = Math.max(this.matchIndex, matchIndex);
    if (this.matchIndex + 1 >= this.nextIndex) {
      this.nextIndex = this.matchIndex + 1;
      this.probe = null;
    }
    while (this.#inflight[0] !== undefined && this.#inflight[0].lastIndex <= this.matchIndex) {
      this.#inflightBytes -= this.#inflight[0].bytes;
      this.#inflight.shift();
    }
  }

  /** Gives up on what is in flight and asks whether the follower's log reaches `index`. */
  probeAt(index: LogIndex): void {
    this.matchIndex = Math.min(this.matchIndex, index);
    this.watermarkIndex = Math.min(this.watermarkIndex, index);
    this.nextIndex = index + 1;
    this.probe = "due";
    this.#inflight = [];
    this.#inflightBytes = 0;
  }

  /**
   * Call on each heartbeat reply. Returns true if an append or probe has been waiting since the previous heartbeat
   * reply, with no progress. An append that is only synced still waits, since the follower may have lost it unawares.
   */
  checkStalled(): boolean {
    const awaiting = this.probe === "sent" || this.watermarkIndex + 1 < this.nextIndex;
    const stalled = awaiting && this.#watermarkAtLastHeartbeat === this.watermarkIndex;
    this.#watermarkAtLastHeartbeat = awaiting ? this.watermarkIndex : null;
    return stalled;
  }
}
