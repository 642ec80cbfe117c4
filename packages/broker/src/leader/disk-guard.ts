import { type MemberReport, OrdoError } from "@ordomq/protocol";
import { quorumOf } from "@ordomq/raft";
import type { Replica } from "../replication/replica.js";
import { canVoteNow, idsOf, isVoter } from "./member-reports.js";

/**
 * Refuses sends while no majority of the voters has disk space, and stops replicating to disks that are nearly full.
 */
export class DiskGuard {
  readonly #brokerName: string;
  readonly #replica: Replica;
  #refusal: OrdoError | null = null;

  constructor(brokerName: string, replica: Replica) {
    this.#brokerName = brokerName;
    this.#replica = replica;
  }

  get refusesSends(): boolean {
    return this.#refusal !== null;
  }

  /** Throws DISK_FULL while sends are refused. */
  checkSpace(): void {
    if (this.#refusal !== null) throw this.#refusal;
  }

  update(members: readonly MemberReport[]): void {
    const live = members.filter(canVoteNow);
    const full = live.filter(({ disk }) => disk?.full);
    const refusing = full.length > 0 && live.length - full.length < quorumOf(members.filter(isVoter).length);
    const levels = full.map(({ member, disk }) => `${member?.id} at ${Math.floor(disk?.usedPercent ?? 0)}%`).join(", ");
    const problem = `broker group ${this.#brokerName} takes no sends until there is room on its disks: ${levels}`;
    this.#refusal = refusing ? new OrdoError("DISK_FULL", problem) : null;
    // A node that keeps its last free bytes can still install a later snapshot, which frees its disk. A voter goes on
    // getting entries only if no majority has space without it.
    const paused = members.filter((each) => each.disk?.critical && each.disk.full && !(refusing && isVoter(each)));
    this.#replica.pauseReplication(idsOf(paused));
  }

  stop(): void {
    this.#replica.pauseReplication([]);
  }
}
