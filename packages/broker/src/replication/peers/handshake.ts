/** Builds and checks the hello with which a node opens every call to a peer. */
import type { StoreIdentity } from "@ordomq/commitlog";
import {
  checkProtocolVersion,
  OrdoError,
  type PeerChannel,
  type PeerHello,
  type PeerKind,
  PROTOCOL_VERSION,
  quoted,
} from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";
import { normalizeAddress } from "@ordomq/transport";
import { type BrokerConfig, membersOf } from "../../config.js";
import { clipped } from "../../state/result.js";

/** This node, as it presents itself to the others. */
export interface LocalNode {
  readonly config: BrokerConfig;
  readonly identity: StoreIdentity;
  /** The log format that the broker group has reached, as far as this node knows. */
  readonly groupFormat: number;
}

export function checkNodeId(id: string): void {
  if (!/^[\w.]{1,64}$/.test(id)) {
    throw new OrdoError("INVALID_ARGUMENT", `a node's id must be 1 to 64 letters, digits, . or _, not ${quoted(id)}`);
  }
}

export function logFormatOf({ config, groupFormat }: LocalNode): number {
  return Math.max(config.maxLogFormat, groupFormat);
}

function kindOf({ mode }: BrokerConfig): PeerKind {
  return mode === "syncMaster" ? "master" : mode;
}

export function helloTo(to: NodeId, channel: PeerChannel, self: LocalNode): PeerHello {
  const { config, identity } = self;
  return {
    protocolVersion: PROTOCOL_VERSION,
    logFormat: logFormatOf(self),
    brokerName: config.brokerName,
    groupName: config.groupName,
    members: membersOf(config),
    from: config.nodeId,
    to,
    storeId: identity.storeId,
    groupId: identity.clusterIdentity?.groupId ?? "",
    clientAddress: config.advertisedAddress,
    peerAddress: config.peerAddress,
    kind: kindOf(config),
    channel,
  };
}

/** Throws unless the caller is configured for the same broker group as this node. It need not be a member yet. */
export function checkHello(hello: PeerHello, { config, identity: { clusterIdentity }, groupFormat }: LocalNode): void {
  checkProtocolVersion(hello.protocolVersion);
  checkNodeId(hello.from);
  normalizeAddress(hello.clientAddress);
  normalizeAddress(hello.peerAddress);
  const comparisons: [what: string, theirs: string, ours: string][] = [
    ["enableDLegerCommitLog", String(hello.kind === "raft"), String(config.mode === "raft")],
    ["dLegerGroup", hello.groupName, config.groupName],
    ["brokerName", hello.brokerName, config.brokerName],
    ["which node listens at this address", hello.to, config.nodeId],
  ];
  // Nodes that would count majorities differently must never bootstrap a broker group.
  if (hello.groupId === "" && clusterIdentity === null) {
    comparisons.push(["the ids in dLegerPeers", hello.members.join(";"), membersOf(config).join(";")]);
  }
  const problems = comparisons.flatMap(([what, theirs, ours]) =>
    theirs === ours ? [] : `${hello.from} and ${config.nodeId} disagree on ${what}: ${clipped(theirs)} and ${ours}`,
  );
  if (hello.from === config.nodeId) problems.push(`two nodes have the id ${hello.from}`);
  if (hello.groupId !== "" && clusterIdentity !== null && hello.groupId !== clusterIdentity.groupId) {
    const remedy = "after a recovery, every other node needs an empty store";
    problems.push(
      `the stores of ${hello.from} and ${config.nodeId} belong to different broker groups with the same name; ${remedy}`,
    );
  }
  if (problems[0] !== undefined) throw new OrdoError("INVALID_ARGUMENT", problems[0]);
  if (hello.logFormat < groupFormat) {
    const problem = `${hello.from} applies log format ${hello.logFormat}, and the broker group has reached ${groupFormat}`;
    throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; upgrade it, and remove any maxLogFormat from its conf`);
  }
}
