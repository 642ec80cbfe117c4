/** This module turns the text of a broker's conf file into a `BrokerConfig`, and checks the keys against each other. */
import { isIPv6 } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { join } from "node:path";
import type { BrokerConfig } from "@ordomq/broker";
import { quoted } from "@ordomq/protocol";
import { formatAddress, parseAddress, parseAddressList } from "@ordomq/transport";
import { BROKER_SAFETY_KEYS, brokerSchema, type BrokerValues, READ_AND_WRITE } from "./broker-keys.js";
import { bucketOf } from "./bucket-keys.js";
import { type Conf, type Environment, parseConf, rejectTypos } from "./conf-file.js";
import { effectiveSettings } from "./effective-settings.js";
import { aclNotSetError, checkExposure, isWildcard, LOOPBACK, type NamedHost } from "./exposure.js";
import { IGNORED_BROKER_KEYS } from "./ignored-keys.js";
import { DEFAULT_NAME_SERVER } from "./namesrv-conf.js";
import { securityOf } from "./security-keys.js";
import { rejectUnsupported, UNSUPPORTED_BROKER_KEYS } from "./unsupported-keys.js";
import { vipOf } from "./vip-port.js";

type Membership = Pick<
  BrokerConfig,
  "brokerName" | "groupName" | "nodeId" | "peers" | "peerPort" | "mode" | "joins"
> & {
  /** The address that peers dial, or null if they use the address for clients. */
  readonly peerAddress: string | null;
};

/** The name server list comes from the command line's `flag`, else from the conf file, else from NAMESRV_ADDR. */
export interface ConfSources {
  readonly flag?: readonly string[] | undefined;
  readonly environment?: Environment | undefined;
}

/** Every key that a broker's conf file may have. */
export const BROKER_KEYS = {
  schema: brokerSchema,
  ignored: [...IGNORED_BROKER_KEYS, ...Object.keys(UNSUPPORTED_BROKER_KEYS)],
};

const RAFT_KEYS = [
  "dLegerPeers",
  "dLegerSelfId",
  "dLegerGroup",
  "dLegerListenPort",
  "dLegerJoin",
  "preferredLeaderId",
] as const;

export function parseBrokerConf(
  path: string,
  text: string,
  { flag, environment }: ConfSources = {},
): { config: BrokerConfig; warnings: string[] } {
  const conf = parseConf(path, text, { ...BROKER_KEYS, environment });
  rejectUnsupported(conf, UNSUPPORTED_BROKER_KEYS);
  rejectTypos(conf, BROKER_SAFETY_KEYS);
  const { values } = conf;
  if (values.electionTimeoutMs < 3 * values.heartBeatTimeIntervalMs) {
    throw conf.problem(
      "electionTimeoutMs",
      `must be at least 3 times heartBeatTimeIntervalMs (${values.heartBeatTimeIntervalMs})`,
    );
  }
  const membership = values.enableDLegerCommitLog === true ? raftMembership(conf) : masterOrSlave(conf);
  if (membership.peerPort === values.listenPort)
    throw conf.problem("listenPort", "is also this node's port in dLegerPeers; they must differ");
  if (
    values.httpPort !== undefined &&
    [values.listenPort, membership.peerPort].some((port) => port === values.httpPort)
  )
    throw conf.problem("httpPort", "is also another port of this node; they must differ");
  if (isWildcard(values.brokerIP1 ?? ""))
    throw conf.problem("brokerIP1", "must be an address that clients can connect to");
  const security = securityOf(path, conf);
  const nameServers = flag ?? values.namesrvAddr ?? parseAddressList(environment?.NAMESRV_ADDR || DEFAULT_NAME_SERVER);
  const source = flag ? "-n" : values.namesrvAddr ? "namesrvAddr" : "NAMESRV_ADDR";
  const bindAddress = bindAddressOf(conf, membership, hostsIn(source, nameServers));
  const advertisedHost = values.brokerIP1 ?? (isWildcard(bindAddress) ? detectAddress() : bindAddress);
  const advertisedAddress = formatAddress({ host: advertisedHost, port: values.advertisedPort ?? values.listenPort });
  const nextPort = values.listenPort + 1;
  const httpPort = values.httpPort ?? (nextPort <= 65_535 && nextPort !== membership.peerPort ? nextPort : "off");
  if (httpPort === "off" && values.httpPort === undefined)
    conf.warnings.push("there are no metrics or health checks, since listenPort + 1 cannot be used; set httpPort");
  const config: Omit<BrokerConfig, "settings"> = {
    ...membership,
    peerAddress: membership.peerAddress ?? advertisedAddress,
    preferredLeader: values.preferredLeaderId ?? null,
    recoveryBytesPerSecond: values.refillBytesPerSecond,
    maxLogFormat: values.maxLogFormat,
    retention: {
      keepMs: values.fileReservedTime * 3_600_000,
      hours: values.deleteWhen,
      checkEveryMs: values.cleanResourceInterval,
      deleteDelayMs: values.archiveDeleteDelay,
      urgentPercent: values.diskMaxUsedSpaceRatio,
      forcedPercent: values.cleanFileForciblyEnable ? values.diskSpaceCleanForciblyRatio : Infinity,
      fullPercent: values.diskSpaceWarningLevelRatio,
      reserveBytes: values.diskReserveBytes,
    },
    archiveBucket: bucketOf(conf),
    httpPort: httpPort === "off" ? null : httpPort,
    security,
    hostname: hostname(),
    clusterName: values.brokerClusterName,
    nameServers,
    bindAddress,
    listenPort: values.listenPort,
    advertisedAddress,
    stableAddress: values.stableAddress ?? null,
    vip: vipOf(conf, [membership.peerPort, httpPort], nameServers),
    drainMs: values.shutdownDrainMs,
    storeDirectory: values.storePathRootDir,
    logDirectory: values.storePathCommitLog ?? join(values.storePathRootDir, "commitlog"),
    segmentBytes: values.mappedFileSizeCommitLog,
    scrubBytesPerSecond: values.scrubBytesPerSecond,
    maxBodyBytes: values.maxMessageSize,
    autoCreateQueues: values.autoCreateTopicEnable ? values.defaultTopicQueueNums : 0,
    permission: values.brokerPermission & READ_AND_WRITE,
    rejectTransactions: values.rejectTransactionMessage,
    heartbeatMs: values.heartBeatTimeIntervalMs,
    electionTimeoutMs: values.electionTimeoutMs,
    consumerTimeoutMs: values.consumerSessionTimeoutMs,
    autoCreateGroups: values.autoCreateSubscriptionGroup,
    followerReads: values.slaveReadEnable,
    instanceExpiryMs: values.broadcastInstanceExpiryMs,
    clientTimeoutMs: values.channelExpiredTimeout,
    lockLeaseMs: values.lockMaxLiveTime,
    dedupWindowMs: values.dedupWindowMs,
    delayLevelsMs: values.messageDelayLevel,
    transactions: {
      firstCheckMs: values.transactionTimeOut,
      checkEveryMs: values.transactionCheckInterval,
      maxChecks: values.transactionCheckMax,
    },
  };
  return { config: { ...config, settings: effectiveSettings(conf, config) }, warnings: conf.warnings };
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
    const typo = conf.unknown.find(({ nearest }) => nearest === key);
    return typo
      ? conf.problem(typo.key, `is not a key; did you mean ${key}?`)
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
      `dLegerPeers lists ${members.size === 1 ? "one node" : "two nodes"}: the broker group cannot fail over; that takes three or more`,
    );
  }
  const { preferredLeaderId, dLegerJoin: joins } = conf.values;
  if (preferredLeaderId !== undefined && !members.has(preferredLeaderId)) {
    conf.warnings.push(`preferredLeaderId is ${quoted(preferredLeaderId)}, which is not among dLegerPeers`);
  }
  if (joins && members.size === 1)
    throw conf.problem("dLegerPeers", "must list the broker group's members too, since dLegerJoin is true");
  const own = parseAddress(ownAddress);
  const peers = new Map([...members].filter(([id]) => id !== nodeId));
  return {
    brokerName,
    groupName: dLegerGroup ?? brokerName,
    nodeId,
    peers,
    mode: "raft",
    joins,
    peerAddress: ownAddress,
    peerPort: dLegerListenPort ?? own.port,
  };
}

/**
 * Reads the membership of a broker outside Raft mode. A file that seems to intend replication is rejected, so that it
 * never silently starts an unreplicated broker.
 */
function masterOrSlave(conf: Conf<BrokerValues>): Membership {
  const { values } = conf;
  const typo = conf.unknown.find(({ key, nearest }) => /dled?ger/i.test(`${key} ${nearest}`));
  const raftKey = RAFT_KEYS.find((key) => conf.given.has(key));
  if (values.enableDLegerCommitLog === undefined) {
    if (typo) throw conf.problem(typo.key, `is not a key; did you mean ${typo.nearest ?? "enableDLegerCommitLog"}?`);
    if (raftKey)
      throw conf.problem(
        raftKey,
        "is set, but enableDLegerCommitLog is not; set that to true, or to false for a single node",
      );
  } else if (raftKey) {
    conf.warnings.push(`enableDLegerCommitLog is false, so ${raftKey} is ignored and this broker is not replicated`);
  }
  const roleTypo = conf.unknown.find(({ nearest }) => nearest === "brokerRole" || nearest === "brokerId");
  if (roleTypo) throw conf.problem(roleTypo.key, `is not a key; did you mean ${roleTypo.nearest}?`);
  const { brokerRole } = values;
  const brokerId = brokerRole === "SLAVE" ? values.brokerId : 0;
  if (brokerRole === "SLAVE" && brokerId < 1) {
    const rule = "a master has brokerId 0, and a slave has brokerRole=SLAVE and a brokerId from 1 on";
    throw conf.problem(conf.given.has("brokerId") ? "brokerId" : "brokerRole", `does not fit: ${rule}`);
  }
  if (brokerId !== values.brokerId)
    conf.warnings.push(`brokerId is ${values.brokerId}, but a master runs as 0; a slave needs brokerRole=SLAVE`);
  if (brokerRole === "SLAVE" && values.brokerName === undefined)
    throw conf.problem("brokerName", "must be set on a slave, to that of its master");
  const brokerName = values.brokerName ?? hostname();
  const mode = ({ ASYNC_MASTER: "master", SYNC_MASTER: "syncMaster", SLAVE: "slave" } as const)[brokerRole];
  const withoutPeers = { peers: new Map<string, string>(), peerPort: null, peerAddress: null };
  return { brokerName, groupName: brokerName, nodeId: `n${brokerId}`, mode, joins: mode === "slave", ...withoutPeers };
}

function hostsIn(source: string, addresses: readonly string[]): NamedHost[] {
  return addresses.map((address) => [source, parseAddress(address).host]);
}

function bindAddressOf(conf: Conf<BrokerValues>, membership: Membership, nameServers: readonly NamedHost[]): string {
  const { bindAddress, brokerIP1, aclEnable } = conf.values;
  if (bindAddress !== undefined) {
    checkExposure(conf, [["bindAddress", bindAddress]]);
    return bindAddress;
  }
  const peerHost = membership.peerAddress === null ? undefined : parseAddress(membership.peerAddress).host;
  const ownHosts = [brokerIP1, peerHost].flatMap((host) => host?.replace(/^localhost$/i, LOOPBACK) ?? []);
  if (aclEnable !== undefined) return ownHosts.some(isIPv6) ? "::" : "0.0.0.0";
  const peers = hostsIn("dLegerPeers", [...membership.peers.values()]);
  checkExposure(conf, [["brokerIP1", brokerIP1], ["dLegerPeers", peerHost], ...peers, ...nameServers]);
  if (new Set(ownHosts).size > 1)
    throw aclNotSetError(
      conf,
      "brokerIP1",
      "is not this node's host in dLegerPeers, so it must listen on every address",
    );
  return ownHosts[0] ?? LOOPBACK;
}

/** Returns this machine's first external IPv4 address, or the loopback address if it has none. */
export function detectAddress(): string {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return addresses.find(({ family, internal }) => family === "IPv4" && !internal)?.address ?? "127.0.0.1";
}
