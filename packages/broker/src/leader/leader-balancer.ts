import type { MemberReport } from "@ordomq/protocol";
import { type NodeId, quorumOf } from "@ordomq/raft";
import type { NodeContext } from "../node-context.js";
import { canLead, idsOf, isVoter } from "./member-reports.js";
import type { NodeServices } from "./node-services.js";

/** How long the reason for a non-urgent transfer must persist before the transfer starts. */
const STEADY_MS = 5000;

/** Transfers leadership to a member that should lead instead: the preferred leader, or one with disk space. */
export class LeaderBalancer {
  readonly #context: NodeContext;
  readonly #node: NodeServices;
  #preferredReadyMs = 0;
  #blockedMs = 0;
  /** The commit index at the previous update. A follower that has this entry is keeping up. */
  #commitIndex = Infinity;

  constructor(context: NodeContext, node: NodeServices) {
    this.#context = context;
    this.#node = node;
  }

  update(members: readonly MemberReport[], refusesSends: boolean, elapsedMs: number): void {
    const { config } = this.#context;
    const caughtUp = members.filter((each) => canLead(each) && each.matchIndex >= this.#commitIndex);
    const candidates = idsOf(caughtUp).filter((id) => id !== config.nodeId);
    const preferred = candidates.find((id) => id === config.preferredLeader);
    const blocked = refusesSends && candidates.length > 0 && majorityMayHaveSpace(members);
    this.#commitIndex = this.#node.replica.status.commitIndex;
    this.#preferredReadyMs = preferred === undefined ? 0 : this.#preferredReadyMs + elapsedMs;
    this.#blockedMs = blocked ? this.#blockedMs + elapsedMs : 0;
    if (this.#node.disk.usage.full && !refusesSends) {
      this.#transfer(preferred ?? candidates[0], "this node's disk is full");
    } else if (this.#blockedMs >= STEADY_MS) {
      // A partition may hide the voters with disk space from this node alone. Going by id gives each member a turn.
      const ids = candidates.toSorted();
      const next = ids.find((id) => id > config.nodeId) ?? ids[0];
      this.#transferWithinLimit(next, "another node may reach a majority that has disk space");
    } else if (this.#preferredReadyMs >= STEADY_MS) {
      this.#transferWithinLimit(preferred, "the preferred leader has caught up");
    }
  }

  /** Without the limit, two nodes that each give leadership up would pass it back and forth for ever. */
  #transferWithinLimit(successor: NodeId | undefined, reason: string): void {
    this.#preferredReadyMs = this.#blockedMs = 0;
    if (this.#node.transferLimit.tryAcquire()) this.#transfer(successor, reason);
  }

  #transfer(successor: NodeId | undefined, reason: string): void {
    if (successor === undefined) return;
    this.#context.log.info({ successor }, `transferring leadership, since ${reason}`);
    this.#node.replica.transferLeadership(successor);
  }
}

/** An unreachable voter counts as one that may have space. */
function majorityMayHaveSpace(members: readonly MemberReport[]): boolean {
  const voters = members.filter(isVoter);
  return voters.filter(({ reachable, disk }) => !reachable || disk?.full !== true).length >= quorumOf(voters.length);
}
