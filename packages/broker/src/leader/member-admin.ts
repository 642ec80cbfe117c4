/** What an administrator can do with the members of a group. */
import {
  type ChangeMemberRequest,
  checkedAddress,
  LIMITS,
  OrdoError,
  quoted,
  type RaftReport,
  type TransferRequest,
} from "@ordomq/protocol";
import { type Member, type NodeId, quorumOf } from "@ordomq/raft";
import { checkNodeId } from "../peers/handshake.js";
import { checkCapacity } from "./checks.js";
import type { Office } from "./office.js";
import { isFit } from "./steward.js";

export function raftReport({ context: { config }, tenure, steward, premises }: Office): RaftReport {
  const { term, commitIndex } = premises.replica.status;
  const settings = config.settings.filter(({ shared }) => shared);
  return {
    leaderId: config.nodeId,
    term,
    commitIndex,
    logFormat: tenure.state.format,
    members: steward.members,
    settings,
  };
}

export async function changeMember(office: Office, { member, remove }: ChangeMemberRequest): Promise<RaftReport> {
  const { tenure, context, premises, steward } = office;
  const { id = "", address = "", seat = "voter" } = member ?? {};
  checkNodeId(id);
  // Until it is committed, the answer to a repeat of the last request could still turn out wrong.
  if (!premises.replica.mayChangeMembers) throw new OrdoError("UNAVAILABLE", "another change of members is under way");
  const reported = new Map(steward.members.map((each) => [each.member?.id, each.member?.address ?? ""]));
  const members = premises.replica.members.map((each) => ({
    ...each,
    address: each.address || (reported.get(each.id) ?? ""),
  }));
  const before = members.find((each) => each.id === id);
  const others = members.filter((each) => each !== before);
  let after: Member | undefined;
  if (remove) {
    if (before?.seat === "voter") checkRemoval(office, id);
  } else {
    after = admitted(office, before, others, { id, address: checkedAddress(address), seat });
  }
  if (before?.address !== after?.address || before?.seat !== after?.seat) {
    await tenure.commitMembers([...others, after ?? []].flat().toSorted((a, b) => (a.id < b.id ? -1 : 1)));
    context.log.info({ node: id, ...after }, remove ? "a member was removed" : "a member was added or changed");
  }
  return raftReport(office);
}

export function transferLeader(office: Office, { nodeId }: TransferRequest): RaftReport {
  const { config } = office.context;
  if (nodeId === config.nodeId) return raftReport(office);
  const target = office.steward.members.find(({ member }) => member?.id === nodeId);
  if (target === undefined)
    throw new OrdoError("INVALID_ARGUMENT", `${config.brokerName} has no member ${quoted(nodeId)}`);
  if (!isFit(target)) {
    const why =
      target.member?.seat !== "voter" || target.recovering
        ? "is a learner"
        : target.answering
          ? "has a full disk"
          : "does not answer";
    throw new OrdoError(
      office.steward.settled ? "UNSAFE_CHANGE" : "UNAVAILABLE",
      `${nodeId} cannot lead, since it ${why}`,
    );
  }
  return handOver(office, nodeId);
}

function admitted(
  { context: { config } }: Office,
  before: Member | undefined,
  others: readonly Member[],
  wanted: Member,
): Member {
  const { id, address, seat } = wanted;
  if (config.mode !== "raft") {
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `${config.brokerName} is no Raft group; a slave joins by itself when it starts`,
    );
  }
  const neighbour = others.find((other) => other.address === address);
  if (neighbour !== undefined) throw new OrdoError("INVALID_ARGUMENT", `${address} is the address of ${neighbour.id}`);
  if (before === undefined) checkCapacity("members", others.length, LIMITS.members);
  if (before?.seat !== "voter") return { id, address, seat: seat === "reader" ? seat : "joining" };
  if (seat !== "reader") return { id, address, seat: "voter" };
  throw new OrdoError("UNSAFE_CHANGE", `${id} is a voter; remove it before adding it as a read replica`);
}

/** A leader is removed by its successor. */
function checkRemoval(office: Office, id: NodeId): void {
  const voters = office.steward.members.filter(({ member }) => member?.seat === "voter" && member.id !== id);
  const live = voters.filter(({ answering, recovering }) => answering && !recovering);
  if (voters.length === 0) throw new OrdoError("UNSAFE_CHANGE", `${id} is the group's only voter`);
  if (live.length < quorumOf(voters.length)) {
    const silent = voters.filter((each) => !live.includes(each)).map(({ member }) => member?.id);
    const problem = `without ${id} the group would have no majority, since ${silent.join(", ")} cannot vote now`;
    throw new OrdoError(office.steward.settled ? "UNSAFE_CHANGE" : "UNAVAILABLE", problem);
  }
  if (id === office.context.config.nodeId) handOver(office, undefined);
}

function handOver({ premises }: Office, to: NodeId | undefined): never {
  premises.replica.transferLeadership(to);
  throw new OrdoError("NOT_LEADER", `leadership is being handed to ${to ?? "another node"}`);
}
