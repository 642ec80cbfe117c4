import type { CommitLog } from "@ordomq/commitlog";
import { type Append, PeerFrame } from "@ordomq/protocol";
import { isMessage } from "../codecs.js";
import type { Recorder } from "../history/events.js";
import type { Packet } from "../virtual/wires.js";

interface Promises {
  readonly term: number;
  vote: string | null;
  matchIndex: number;
}

/**
 * Checks Raft's invariants from the packets between peers. A node that restarts must still have its vote and the
 * entries that it accepted, unless it knows that it lost them. A leader must commit nothing before an entry of its own
 * term. Clients would notice such a violation only after several more faults.
 */
export class Witness {
  readonly #record: Recorder;
  readonly #promises = new Map<string, Promises>();
  /** For each term: its first index in the log, and the two lowest commit indexes that its leader has sent. */
  readonly #terms = new Map<number, { firstIndex: number; commits: number[] }>();

  constructor(record: Recorder) {
    this.#record = record;
  }

  see({ from, to, codec, message }: Packet): void {
    if (!isMessage(PeerFrame, codec, message)) return;
    const { term, body } = message;
    if (body?.$case === "vote") this.#promisesOf(from, term).vote = from;
    else if (body?.$case === "voteReply" && body.value.verdict !== "refused") this.#promisesOf(from, term).vote = to;
    else if (body?.$case === "append") this.#seeAppend(from, term, body.value);
    else if (body?.$case === "appendAccepted") {
      const promises = this.#promisesOf(from, term);
      promises.matchIndex = Math.max(promises.matchIndex, body.value.matchIndex);
    }
  }

  onOpened(node: string, { identity, hardState, lastIndex }: CommitLog): void {
    const promised = this.#promises.get(node);
    const { term, vote, recovering, owed } = hardState;
    if (identity.founding === null || recovering) return void this.#promises.delete(node);
    if (promised === undefined || term > promised.term) return;
    const broken = (kind: string, detail: string): void =>
      this.#record({
        type: "trouble",
        kind,
        detail: `${node} ${detail} in term ${promised.term}, and restarted without that`,
      });
    if (term < promised.term || (promised.vote !== null && vote !== promised.vote)) {
      broken("forgotten vote", promised.vote === null ? "took part" : `voted for ${promised.vote}`);
    } else if (Math.max(lastIndex, owed?.index ?? 0) < promised.matchIndex) {
      broken("forgotten entries", `accepted the log through entry ${promised.matchIndex}`);
    }
  }

  #seeAppend(leader: string, term: number, { previousTerm, commitIndex, entries }: Append): void {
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
  #promisesOf(node: string, term: number): Promises {
    const known = this.#promises.get(node);
    if (known?.term === term) return known;
    const fresh = { term, vote: null, matchIndex: 0 };
    if (term > (known?.term ?? 0)) this.#promises.set(node, fresh);
    return fresh;
  }
}
