import type { Identity } from "@ordomq/commitlog";
import {
  checkProtocolVersion,
  OrdoError,
  parseAddress,
  type PeerHello,
  type PeerLane,
  PROTOCOL_VERSION,
} from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";
import { type BrokerConfig, membersOf } from "../config.js";
import { COMMAND_FORMAT_VERSION } from "../state/command.js";

export function helloTo(to: NodeId, lane: PeerLane, config: BrokerConfig, identity: Identity): PeerHello {
  return {
    protocolVersion: PROTOCOL_VERSION,
    commandFormat: COMMAND_FORMAT_VERSION,
    brokerName: config.brokerName,
    groupName: config.groupName,
    members: membersOf(config),
    from: config.nodeId,
    to,
    storeId: identity.storeId,
    groupId: identity.founding?.groupId ?? "",
    clientAddress: config.advertisedAddress,
    lane,
  };
}

/** Throws unless the caller is a member of this very group. Nodes that count majorities differently must never talk. */
export function checkHello(hello: PeerHello, config: BrokerConfig, { founding }: Identity): void {
  checkProtocolVersion(hello.protocolVersion);
  parseAddress(hello.clientAddress);
  const comparisons: [what: string, theirs: string, ours: string][] = [
    ["dLegerGroup", hello.groupName, config.groupName],
    ["brokerName", hello.brokerName, config.brokerName],
    ["the ids in dLegerPeers", hello.members.join(";"), membersOf(config).join(";")],
    ["which node listens at this address", hello.to, config.nodeId],
  ];
  if (hello.groupId !== "" && founding !== null) {
    comparisons.push(["the id of the group that their stores belong to", hello.groupId, founding.groupId]);
  }
  for (const [what, theirs, ours] of comparisons) {
    if (theirs === ours) continue;
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `${hello.from} and ${config.nodeId} disagree on ${what}: ${theirs} and ${ours}`,
    );
  }
  if (!config.peers.has(hello.from)) throw new OrdoError("INVALID_ARGUMENT", `two nodes have the id ${hello.from}`);
}
