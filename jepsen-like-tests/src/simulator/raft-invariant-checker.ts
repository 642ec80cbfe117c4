import type { CommitLog } from "@ordomq/commitlog";
import { type Append, PeerFrame } from "@ordomq/protocol";
import type { Recorder } from "../history/events.js";
import { isMessage } from "../util/codecs.js";
import type { Packet } from "../virtual/network.js";

/** What a node has told its peers in one term, and so must still know after a restart. */
interface Claimed {
  readonly term: number;
  vote: string | null;
  matchIndex: number;
}

/**
 * Checks Raft's invariants from the packets between peers. A node that restarts must still have its vote and the
 * entries that it accepted, unless it knows that it lost them. A leader must commit nothing before an entry of its own
 * term. Clients would notice such a violation only after several more faults.
 */
export class RaftInvariantChecker {
  readonly #record: Recorder;
  readonly #claimed = new Map<string, Claimed>();
  /** For each term: its first index in the log, and the two lowest commit indexes that its leader has sent. */
  readonly #terms = new Map<number, { firstIndex: number; commits: number[] }>();

  constructor(record: Recorder) {
    this.#record = record;
  }

  observe({ from, to, codec, message }: Packet): void {
    if (!isMessage(PeerFrame, codec, message)) return;
    const { term, body } = message;
    if (body?.$case === "vote") this.#claimedBy(from, term).vote = from;
    else if (body?.$case === "voteReply" && body.value.decision !== "refused") this.#claimedBy(from, term).vote = to;
    else if (body?.$case === "append") this.#observeAppend(from, term, body.value);
    else if (body?.$case === "appendAccepted") {
      const claimed = this.#claimedBy(from, term);
      claimed.matchIndex = Math.max(claimed.matchIndex, body.value.matchIndex);
    }
  }

  onOpened(node: string, { identity, hardState, lastIndex }: CommitLog): void {
    const claimed = this.#claimed.get(node);
    const { term, vote, recovering, repairTarget } = hardState;
    if (identity.clusterIdentity === null || recovering) return void this.#claimed.delete(node);
    if (claimed === undefined || term > claimed.term) return;
    const broken = (kind: string, detail: string): void =>
      this.#record({
        type: "trouble",
        kind,
        detail: `${node} ${detail} in term ${claimed.term}, and had forgotten that after a restart`,
      });
    if (term < claimed.term || (claimed.vote !== null && vote !== claimed.vote)) {
      broken("forgotten vote", claimed.vote === null ? "took part" : `voted for ${claimed.vote}`);
    } else if (Math.max(lastIndex, repairTarget?.index ?? 0) < claimed.matchIndex) {
      broken("forgotten entries", `accepted the log through entry ${claimed.matchIndex}`);
    }
  }

  #observeAppend(leader: string, term: number, { previousTerm, commitIndex, entries }: Append): void {
    const seen = this.#terms.get(term) ?? { firstIndex: 0, commits: [] };
    this.#terms.set(term, seen);
    if (previousTerm < term) seen.firstIndex ||= entries.find((entry) => entry.term === term)?.index ?? 0;
    seen.commits = [...new Set([...seen.commits, commitIndex])].toSorted((a, b) => a - b).slice(0, 2);
    const [, raised = Infinity] = seen.commits;
    if (raised >= seen.firstIndex) return;
    const detail = `${leader} committed entry ${raised} in term ${term}, which starts only at entry ${seen.firstIndex}`;
    this.#record({ type: "trouble", kind: "commit of an earlier term", detail });
  }

  /**
   * Returns what the node has claimed in the term. A late message of an earlier term gets a record that is not kept.
   */
  #claimedBy(node: string, term: number): Claimed {
    const known = this.#claimed.get(node);
    if (known?.term === term) return known;
    const fresh = { term, vote: null, matchIndex: 0 };
    if (term > (known?.term ?? 0)) this.#claimed.set(node, fresh);
    return fresh;
  }
}
