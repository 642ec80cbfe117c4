import { isIPv6 } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { join } from "node:path";
import type { BrokerConfig } from "@ordomq/broker";
import { formatAddress, parseAddress, quoted } from "@ordomq/protocol";
import { brokerSchema, type BrokerValues, INERT_BROKER_KEYS } from "./broker-keys.js";
import { type Conf, parseConf } from "./conf-file.js";
import { DEFAULT_NAME_SERVER } from "./namesrv-conf.js";

type Membership = Pick<BrokerConfig, "brokerName" | "groupName" | "nodeId" | "peers" | "peerPort"> & {
  readonly ipv6: boolean;
};

/** Name servers given on the command line outrank the file's, and those from the environment come last. */
export interface NameServerSources {
  readonly flag?: readonly string[] | undefined;
  readonly environment?: readonly string[] | undefined;
}

const RAFT_KEYS = ["dLegerPeers", "dLegerSelfId", "dLegerGroup"] as const;

export function parseBrokerConf(
  path: string,
  text: string,
  sources: NameServerSources = {},
): { config: BrokerConfig; warnings: string[] } {
  const conf = parseConf(path, text, { schema: brokerSchema, inert: INERT_BROKER_KEYS });
  const { values } = conf;
  if (values.aclEnable) throw conf.problem("aclEnable", "is true, but this version has no access control");
  if (values["tls.server.mode"] !== "disabled")
    throw conf.problem("tls.server.mode", "asks for TLS, but this version has none");
  if (values.electionTimeoutMs < 3 * values.heartBeatTimeIntervalMs) {
    throw conf.problem(
      "electionTimeoutMs",
      `must be at least 3 times heartBeatTimeIntervalMs (${values.heartBeatTimeIntervalMs})`,
    );
  }
  const { ipv6, ...membership } = values.enableDLegerCommitLog === true ? raftMembership(conf) : singleNode(conf);
  if (membership.peerPort === values.listenPort)
    throw conf.problem("listenPort", "is also this node's port in dLegerPeers; they must differ");
  if (isWildcard(values.brokerIP1 ?? ""))
    throw conf.problem("brokerIP1", "must be an address that clients can connect to");
  const bindAddress = values.bindAddress ?? (ipv6 || isIPv6(values.brokerIP1 ?? "") ? "::" : "0.0.0.0");
  const advertisedHost = values.brokerIP1 ?? (isWildcard(bindAddress) ? detectAddress() : bindAddress);
  const config: BrokerConfig = {
    ...membership,
    clusterName: values.brokerClusterName,
    nameServers: sources.flag ?? values.namesrvAddr ?? sources.environment ?? [DEFAULT_NAME_SERVER],
    bindAddress,
    listenPort: values.listenPort,
    advertisedAddress: formatAddress({ host: advertisedHost, port: values.advertisedPort ?? values.listenPort }),
    storeDirectory: values.storePathRootDir,
    logDirectory: values.storePathCommitLog ?? join(values.storePathRootDir, "commitlog"),
    segmentBytes: values.mappedFileSizeCommitLog,
    scrubBytesPerSecond: values.scrubBytesPerSecond,
    maxBodyBytes: values.maxMessageSize,
    onDemandQueues: values.autoCreateTopicEnable ? values.defaultTopicQueueNums : 0,
    heartbeatMs: values.heartBeatTimeIntervalMs,
    electionTimeoutMs: values.electionTimeoutMs,
    consumerTimeoutMs: values.consumerSessionTimeoutMs,
    onDemandGroups: values.autoCreateSubscriptionGroup,
    followerReads: values.slaveReadEnable,
    instanceExpiryMs: values.broadcastInstanceExpiryMs,
    dedupWindowMs: values.dedupWindowMs,
    delayLevelsMs: values.messageDelayLevel,
    transactions: {
      firstCheckMs: values.transactionTimeOut,
      checkEveryMs: values.transactionCheckInterval,
      maxChecks: values.transactionCheckMax,
    },
  };
  return { config, warnings: conf.warnings };
}

function raftMembership(conf: Conf<BrokerValues>): Membership {
  const {
    dLegerPeers: members,
    dLegerSelfId: nodeId,
    dLegerListenPort,
    dLegerGroup,
    brokerName = dLegerGroup,
  } = conf.values;
  const missing = (key: string): Error => {
    const slip = conf.unknown.find(({ nearest }) => nearest === key);
    return slip
      ? conf.problem(slip.key, `is not a key; did you mean ${key}?`)
      : conf.problem(key, "must be set when enableDLegerCommitLog is true");
  };
  if (members === undefined) throw missing("dLegerPeers");
  if (nodeId === undefined) throw missing("dLegerSelfId");
  if (brokerName === undefined) throw missing("brokerName");
  const ownAddress = members.get(nodeId);
  if (ownAddress === undefined) {
    throw conf.problem(
      "dLegerSelfId",
      `is ${quoted(nodeId)}, but the ids in dLegerPeers are ${[...members.keys()].join(", ")}`,
    );
  }
  if (members.size < 3) {
    conf.warnings.push(
      `dLegerPeers lists ${members.size === 1 ? "one node" : "two nodes"}: the group cannot fail over; that takes three or more`,
    );
  }
  const own = parseAddress(ownAddress);
  const peers = new Map([...members].filter(([id]) => id !== nodeId));
  return {
    brokerName,
    groupName: dLegerGroup ?? brokerName,
    nodeId,
    peers,
    peerPort: dLegerListenPort ?? own.port,
    ipv6: isIPv6(own.host),
  };
}

/** A file that looks meant for replication must not start an unreplicated broker in silence. */
function singleNode(conf: Conf<BrokerValues>): Membership {
  const { values } = conf;
  const slip = conf.unknown.find(({ key, nearest }) => /dled?ger/i.test(`${key} ${nearest}`));
  const raftKey = RAFT_KEYS.find((key) => values[key] !== undefined);
  if (values.enableDLegerCommitLog === undefined) {
    if (slip) throw conf.problem(slip.key, `is not a key; did you mean ${slip.nearest ?? "enableDLegerCommitLog"}?`);
    if (raftKey)
      throw conf.problem(
        raftKey,
        "is set, but enableDLegerCommitLog is not; set that to true, or to false for a single node",
      );
  } else if (raftKey) {
    conf.warnings.push(`enableDLegerCommitLog is false, so ${raftKey} is ignored and this broker is not replicated`);
  }
  if (values.brokerRole !== "ASYNC_MASTER" || values.brokerId !== 0) {
    const key = values.brokerId === 0 ? "brokerRole" : "brokerId";
    throw conf.problem(
      key,
      "asks for master-slave replication, but this version replicates only with enableDLegerCommitLog",
    );
  }
  const brokerName = values.brokerName ?? hostname();
  return { brokerName, groupName: brokerName, nodeId: "n0", peers: new Map(), peerPort: null, ipv6: false };
}

function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

function detectAddress(): string {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return addresses.find(({ family, internal }) => family === "IPv4" && !internal)?.address ?? "127.0.0.1";
}
