/** The leader's view of the members of its broker group. */
import type { MemberReport } from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";
import type { BrokerConfig } from "../config.js";
import { logFormatOf } from "../replication/peers/handshake.js";
import type { NodeServices } from "./node-services.js";

/** Returns a report of each member as it is now, this node included. */
export type MemberReports = () => MemberReport[];

export function reportMembers(config: BrokerConfig, { replica, peers, disk }: NodeServices): MemberReport[] {
  const followers = new Map(replica.followers.map((follower) => [follower.id, follower]));
  return replica.members.map(({ id, role }) => {
    const { matchIndex = 0, reachable = false, recovering = false } = followers.get(id) ?? {};
    if (id === config.nodeId) {
      const member = { id, role, address: config.peerAddress };
      const own = { matchIndex: replica.status.durableIndex, reachable: true, recovering, stopping: false };
      return { member, ...own, logFormat: logFormatOf(peers), disk: disk.usage };
    }
    const known = peers.addressBook.get(id);
    const member = { id, role, address: peers.addressBook.peerAddressOf(id, replica.members) };
    const heard = { logFormat: known?.hello.logFormat ?? 0, disk: known?.disk, stopping: known?.stopping ?? false };
    return { member, matchIndex, reachable, recovering, ...heard };
  });
}

export function isVoter({ member }: MemberReport): boolean {
  return member?.role === "voter";
}

export function canVoteNow(report: MemberReport): boolean {
  return isVoter(report) && report.reachable && !report.recovering;
}

export function canLead(report: MemberReport): boolean {
  return canVoteNow(report) && report.disk?.full !== true && !report.stopping;
}

export function idsOf(members: readonly MemberReport[]): NodeId[] {
  return members.flatMap(({ member }) => member?.id ?? []);
}
