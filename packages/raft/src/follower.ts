import type { RaftState } from "./raft-state.js";
import type { LogIndex, LogPoint, MessageOf } from "./types.js";

/** The follower's side of replication: it applies the current leader's appends, snapshots and heartbeats to the log. */
export class Follower {
  readonly #state: RaftState;
  /**
   * The furthest that an append has shown the leader's log to reach. Heartbeats cannot show it, since their commit
   * index is capped at what this node holds.
   */
  #leaderLastPoint: LogPoint | null = null;

  constructor(state: RaftState) {
    this.#state = state;
  }

  /** How far the log of the current term's leader is known to reach, or null before its first append. */
  get leaderIndex(): LogIndex | null {
    return this.#leaderLastPoint?.term === this.#state.term ? this.#leaderLastPoint.index : null;
  }

  onAppend({ from, previousIndex, previousTerm, commitIndex, entries, watermarkMayTrail }: MessageOf<"append">): void {
    const state = this.#state;
    state.watermarkMayTrail = watermarkMayTrail;
    const { log, term, recoveryId } = state;
    const matchIndex = previousIndex + entries.length;
    this.#leaderLastPoint = { index: Math.max(this.leaderIndex ?? 0, commitIndex, matchIndex), term };
    if (!log.holds(previousIndex, previousTerm)) {
      const hintIndex = log.lastPossibleMatch(previousIndex, previousTerm);
      const hintTerm = log.termAt(hintIndex);
      return state.send(from, { kind: "appendRefused", previousIndex, hintIndex, hintTerm, recoveryId });
    }
    for (const entry of entries) {
      if (log.holds(entry.index, entry.term)) continue;
      if (entry.index <= log.lastIndex) state.truncateFrom(entry.index);
      state.append(entry);
    }
    log.commitThrough(Math.min(commitIndex, matchIndex));
    state.sendAfterPersist(from, { kind: "appendAccepted", matchIndex, recoveryId });
  }

  onInstallSnapshot({ from, snapshot }: MessageOf<"installSnapshot">): void {
    const state = this.#state;
    if (snapshot === undefined) return;
    if (state.log.holds(snapshot.index, snapshot.term)) state.compact(snapshot);
    else state.applySnapshot(snapshot);
    state.sendAfterPersist(from, { kind: "appendAccepted", matchIndex: snapshot.index, recoveryId: state.recoveryId });
  }

  onHeartbeat({ from, commitIndex, commitTerm, round, readmittedId }: MessageOf<"heartbeat">): void {
    const state = this.#state;
    // The leader's view of this log is stale if the node has lost its store since, so the term is checked too.
    const holdsCommit = state.log.holds(commitIndex, commitTerm);
    if (holdsCommit) state.log.commitThrough(commitIndex);
    if (state.hardState.recovering && readmittedId === state.config.recoveryId) state.finishRecovery(from);
    state.send(from, { kind: "heartbeatReply", round, holdsCommit, recoveryId: state.recoveryId });
  }
}
