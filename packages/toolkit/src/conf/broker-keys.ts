import { formatAddress, LIMITS, parseAddress, parseAddressList, quoted, splitList } from "@ordomq/protocol";
import { z } from "zod";
import { directory, flag, host, name, oneOf, parsedBy, port, wholeNumber } from "./values.js";

const MIB = 1024 * 1024;

/** `id-host:port;...`, where an id ends at its first dash. */
function parsePeers(list: string): Map<string, string> {
  const peers = new Map<string, string>();
  for (const peer of splitList(list)) {
    const [, id, rest] = /^([\w.]{1,64})-(.+)$/.exec(peer) ?? [];
    if (id === undefined || rest === undefined)
      throw new Error(`${quoted(peer)} is not a peer like n0-127.0.0.1:40911`);
    const address = formatAddress(parseAddress(rest));
    if (peers.has(id)) throw new Error(`it lists the id ${id} twice`);
    if ([...peers.values()].includes(address)) throw new Error(`it lists the address ${address} twice`);
    peers.set(id, address);
  }
  if (peers.size === 0) throw new Error("it lists no peer");
  return peers;
}

export const brokerSchema = z.object({
  brokerClusterName: name.default("DefaultCluster"),
  brokerName: name.optional(),
  namesrvAddr: parsedBy(parseAddressList).optional(),
  bindAddress: host.optional(),
  listenPort: port.default(10_911),
  brokerIP1: host.optional(),
  advertisedPort: port.optional(),
  storePathRootDir: directory.prefault("~/store"),
  storePathCommitLog: directory.optional(),
  mappedFileSizeCommitLog: wholeNumber(64 * 1024, 4096 * MIB).default(1024 * MIB),
  scrubBytesPerSecond: wholeNumber(0, 1024 * MIB).default(4 * MIB),
  maxMessageSize: wholeNumber(1, LIMITS.bodyBytes).default(4 * MIB),
  autoCreateTopicEnable: flag.default(true),
  defaultTopicQueueNums: wholeNumber(1, LIMITS.queuesPerShard).default(8),
  enableDLegerCommitLog: flag.optional(),
  dLegerGroup: name.optional(),
  dLegerPeers: parsedBy(parsePeers).optional(),
  dLegerSelfId: z.string().optional(),
  dLegerListenPort: port.optional(),
  heartBeatTimeIntervalMs: wholeNumber(8, 60_000).default(100),
  electionTimeoutMs: wholeNumber(40, 600_000).default(800),
  consumerSessionTimeoutMs: wholeNumber(2000, 600_000).default(10_000),
  // These are read only to refuse what would otherwise be silently missing.
  brokerId: z
    .string()
    .regex(/^-?\d+$/, "it must be a whole number")
    .transform(Number)
    .default(0),
  brokerRole: oneOf("ASYNC_MASTER", "SYNC_MASTER", "SLAVE").default("ASYNC_MASTER"),
  aclEnable: flag.default(false),
  "tls.server.mode": oneOf("disabled", "permissive", "enforcing").default("disabled"),
});

export type BrokerValues = z.infer<typeof brokerSchema>;

export const INERT_BROKER_KEYS = [
  "abortFile",
  "autoCreateSubscriptionGroup",
  "brokerIP2",
  "deleteWhen",
  "diskMaxUsedSpaceRatio",
  "fileReservedTime",
  "flushCommitLogLeastPages",
  "flushCommitLogThoroughInterval",
  "flushConsumeQueueLeastPages",
  "flushConsumeQueueThoroughInterval",
  "flushDiskType",
  "httpPort",
  "mappedFileSizeConsumeQueue",
  "messageDelayLevel",
  "preferredLeaderId",
  "pullMessageThreadPoolNums",
  "sendMessageThreadPoolNums",
  "slaveReadEnable",
  "storeCheckpoint",
  "storePathConsumeQueue",
  "storePathIndex",
];
