import {
  type ChangeMemberRequest,
  invalid,
  LIMITS,
  OrdoError,
  quoted,
  type RaftReport,
  type TransferRequest,
} from "@ordomq/protocol";
import { type Member, type NodeId, quorumOf } from "@ordomq/raft";
import { normalizeAddress } from "@ordomq/transport";
import { checkCapacity } from "../leader/capacity.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { MemberMonitor } from "../leader/member-monitor.js";
import { canLead, canVoteNow, idsOf, isVoter } from "../leader/member-reports.js";
import { checkNodeId } from "../replication/peers/handshake.js";
import type { Replica } from "../replication/replica.js";

/** Reports, adds and removes the members of the broker group, and transfers leadership, for an administrator. */
export class MemberAdmin {
  readonly #leader: LeaderContext;
  readonly #replica: Replica;
  readonly #monitor: MemberMonitor;
  readonly #lackingArchives: () => Promise<NodeId[]>;

  constructor(
    leader: LeaderContext,
    replica: Replica,
    monitor: MemberMonitor,
    lackingArchives: () => Promise<NodeId[]>,
  ) {
    this.#lackingArchives = lackingArchives;
    this.#leader = leader;
    this.#replica = replica;
    this.#monitor = monitor;
  }

  report(): RaftReport {
    const { context, leadership } = this.#leader;
    const { term, commitIndex } = this.#replica.status;
    return {
      leaderId: context.config.nodeId,
      term,
      commitIndex,
      logFormat: leadership.state.format,
      members: this.#monitor.members(),
      settings: context.config.settings.filter(({ shared }) => shared),
    };
  }

  async change({ member, remove }: Omit<ChangeMemberRequest, "header">): Promise<RaftReport> {
    const { leadership, context } = this.#leader;
    const { id = "", address = "", role = "voter" } = member ?? {};
    checkNodeId(id);
    const lackingArchives = remove ? await this.#lackingArchives() : [];
    // The previous change may still be rolled back until it commits, so a retry of it must not report success yet.
    if (!this.#replica.mayChangeMembers) throw new OrdoError("UNAVAILABLE", "another change of members is under way");
    const addresses = new Map(this.#monitor.members().map((each) => [each.member?.id, each.member?.address ?? ""]));
    const members = this.#replica.members.map((each) => ({
      ...each,
      address: each.address || (addresses.get(each.id) ?? ""),
    }));
    const before = members.find((each) => each.id === id);
    const others = members.filter((each) => each !== before);
    if (remove && before?.role === "voter") this.#checkRemoval(id, lackingArchives);
    const after = remove ? undefined : this.#validate(before, others, { id, address: normalizeAddress(address), role });
    if (before?.address !== after?.address || before?.role !== after?.role) {
      await leadership.commitMembers([...others, after ?? []].flat().toSorted((a, b) => (a.id < b.id ? -1 : 1)));
      context.log.info({ node: id, ...after }, remove ? "a member was removed" : "a member was added or changed");
    }
    return this.report();
  }

  /** Starts the transfer and throws NOT_LEADER. The caller's retry reaches the new leader, which returns its report. */
  transferLeader({ nodeId }: Omit<TransferRequest, "header">): RaftReport {
    const { config } = this.#leader.context;
    if (nodeId === config.nodeId) return this.report();
    const target = this.#monitor.members().find(({ member }) => member?.id === nodeId);
    if (target === undefined) throw invalid(`${config.brokerName} has no member ${quoted(nodeId)}`);
    if (canLead(target)) return this.#transferLeadership(nodeId);
    if (!isVoter(target) || target.recovering) throw this.#unsafe(`${nodeId} cannot lead, since it is a learner`);
    if (target.reachable && target.stopping) throw this.#unsafe(`${nodeId} cannot lead, since it is stopping`);
    throw this.#unsafe(`${nodeId} cannot lead, since it ${target.reachable ? "has a full disk" : "does not answer"}`);
  }

  /** Returns the member in the form that is written to the log. A new voter is a learner until it has caught up. */
  #validate(before: Member | undefined, others: readonly Member[], { id, address, role }: Member): Member {
    const { mode, brokerName } = this.#leader.context.config;
    if (mode !== "raft") throw invalid(`${brokerName} is not a Raft group; a slave joins by itself when it starts`);
    const sameAddress = others.find((other) => other.address === address);
    if (sameAddress !== undefined) throw invalid(`${address} is the address of ${sameAddress.id}`);
    if (before === undefined) checkCapacity("members", others.length, LIMITS.members);
    if (before?.role !== "voter") return { id, address, role: role === "reader" ? role : "joining" };
    if (role !== "reader") return { id, address, role: "voter" };
    throw new OrdoError("UNSAFE_CHANGE", `${id} is a voter; remove it before adding it as a read replica`);
  }

  /** A leader never removes itself. It transfers leadership, and its successor gets the retry. */
  #checkRemoval(id: NodeId, lackingArchives: readonly NodeId[]): void {
    const voters = this.#monitor.members().filter((each) => isVoter(each) && each.member?.id !== id);
    if (voters.length === 0) throw new OrdoError("UNSAFE_CHANGE", `${id} is the broker group's only voter`);
    const absent = idsOf(voters.filter((each) => !canVoteNow(each)));
    if (voters.length - absent.length < quorumOf(voters.length))
      throw this.#unsafe(
        `without ${id} the broker group would have no majority, since ${absent.join(", ")} cannot vote now`,
      );
    const lacking = idsOf(voters).filter((each) => lackingArchives.includes(each));
    if (voters.length - lacking.length < quorumOf(voters.length)) {
      const problem = `without ${id} no majority would have all the archives`;
      throw new OrdoError("UNAVAILABLE", `${problem}, since ${lacking.join(", ")} must still copy some`);
    }
    if (id === this.#leader.context.config.nodeId) this.#transferLeadership(undefined);
  }

  /** A new leader may not have heard from a healthy member yet, so its refusal is transient. */
  #unsafe(problem: string): OrdoError {
    return new OrdoError(this.#monitor.hasChecked ? "UNSAFE_CHANGE" : "UNAVAILABLE", problem);
  }

  #transferLeadership(to: NodeId | undefined): never {
    this.#replica.transferLeadership(to);
    throw new OrdoError("NOT_LEADER", `leadership is being transferred to ${to ?? "another node"}`);
  }
}
