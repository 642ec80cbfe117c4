/** What an administrator can do with the members of a group. */
import {
  type ChangeMemberRequest,
  LIMITS,
  OrdoError,
  quoted,
  type RaftReport,
  type TransferRequest,
} from "@ordomq/protocol";
import { type Member, type NodeId, quorumOf } from "@ordomq/raft";
import { normalizeAddress } from "@ordomq/transport";
import type { LeaderServices } from "../leader-services.js";
import { checkCapacity } from "../leader/checks.js";
import { canLead } from "../leader/member-reports.js";
import { checkNodeId } from "../replication/peers/handshake.js";

export function raftReport({ context: { config }, leadership, monitor, node }: LeaderServices): RaftReport {
  const { term, commitIndex } = node.replica.status;
  const settings = config.settings.filter(({ shared }) => shared);
  return {
    leaderId: config.nodeId,
    term,
    commitIndex,
    logFormat: leadership.state.format,
    members: monitor.members(),
    settings,
  };
}

export async function changeMember(
  leader: LeaderServices,
  { member, remove }: ChangeMemberRequest,
): Promise<RaftReport> {
  const { leadership, context, node, monitor } = leader;
  const { id = "", address = "", role = "voter" } = member ?? {};
  checkNodeId(id);
  // Until it is committed, the answer to a repeat of the last request could still turn out wrong.
  if (!node.replica.mayChangeMembers) throw new OrdoError("UNAVAILABLE", "another change of members is under way");
  const reported = new Map(monitor.members().map((each) => [each.member?.id, each.member?.address ?? ""]));
  const members = node.replica.members.map((each) => ({
    ...each,
    address: each.address || (reported.get(each.id) ?? ""),
  }));
  const before = members.find((each) => each.id === id);
  const others = members.filter((each) => each !== before);
  let after: Member | undefined;
  if (remove) {
    if (before?.role === "voter") checkRemoval(leader, id);
  } else {
    after = validatedMember(leader, before, others, { id, address: normalizeAddress(address), role });
  }
  if (before?.address !== after?.address || before?.role !== after?.role) {
    await leadership.commitMembers([...others, after ?? []].flat().toSorted((a, b) => (a.id < b.id ? -1 : 1)));
    context.log.info({ node: id, ...after }, remove ? "a member was removed" : "a member was added or changed");
  }
  return raftReport(leader);
}

export function transferLeader(leader: LeaderServices, { nodeId }: TransferRequest): RaftReport {
  const { config } = leader.context;
  if (nodeId === config.nodeId) return raftReport(leader);
  const target = leader.monitor.members().find(({ member }) => member?.id === nodeId);
  if (target === undefined)
    throw new OrdoError("INVALID_ARGUMENT", `${config.brokerName} has no member ${quoted(nodeId)}`);
  if (!canLead(target)) {
    const why =
      target.member?.role !== "voter" || target.recovering
        ? "is a learner"
        : target.reachable
          ? "has a full disk"
          : "does not answer";
    throw new OrdoError(
      leader.monitor.hasChecked ? "UNSAFE_CHANGE" : "UNAVAILABLE",
      `${nodeId} cannot lead, since it ${why}`,
    );
  }
  return transferLeadership(leader, nodeId);
}

function validatedMember(
  { context: { config } }: LeaderServices,
  before: Member | undefined,
  others: readonly Member[],
  wanted: Member,
): Member {
  const { id, address, role } = wanted;
  if (config.mode !== "raft") {
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `${config.brokerName} is no Raft group; a slave joins by itself when it starts`,
    );
  }
  const sameAddress = others.find((other) => other.address === address);
  if (sameAddress !== undefined)
    throw new OrdoError("INVALID_ARGUMENT", `${address} is the address of ${sameAddress.id}`);
  if (before === undefined) checkCapacity("members", others.length, LIMITS.members);
  if (before?.role !== "voter") return { id, address, role: role === "reader" ? role : "joining" };
  if (role !== "reader") return { id, address, role: "voter" };
  throw new OrdoError("UNSAFE_CHANGE", `${id} is a voter; remove it before adding it as a read replica`);
}

/** A leader is removed by its successor. */
function checkRemoval(leader: LeaderServices, id: NodeId): void {
  const voters = leader.monitor.members().filter(({ member }) => member?.role === "voter" && member.id !== id);
  const live = voters.filter(({ reachable, recovering }) => reachable && !recovering);
  if (voters.length === 0) throw new OrdoError("UNSAFE_CHANGE", `${id} is the group's only voter`);
  if (live.length < quorumOf(voters.length)) {
    const silent = voters.filter((each) => !live.includes(each)).map(({ member }) => member?.id);
    const problem = `without ${id} the group would have no majority, since ${silent.join(", ")} cannot vote now`;
    throw new OrdoError(leader.monitor.hasChecked ? "UNSAFE_CHANGE" : "UNAVAILABLE", problem);
  }
  if (id === leader.context.config.nodeId) transferLeadership(leader, undefined);
}

function transferLeadership({ node }: LeaderServices, to: NodeId | undefined): never {
  node.replica.transferLeadership(to);
  throw new OrdoError("NOT_LEADER", `leadership is being handed to ${to ?? "another node"}`);
}
