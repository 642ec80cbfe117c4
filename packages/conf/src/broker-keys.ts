/** This module declares every key of a broker's conf file, with its type, range and default. */
import { resolve } from "node:path";
import { LIMITS, LOG_FORMAT, PERM, quoted } from "@ordomq/protocol";
import { formatAddress, parseAddress, parseAddressList, splitList } from "@ordomq/transport";
import { z } from "zod";
import { bucketSchema } from "./bucket-keys.js";
import { isWildcard } from "./exposure.js";
import { securitySchema } from "./security-keys.js";
import { decimal, flag, host, name, oneOf, parsedBy, pathValue, port, portOrOff, wholeNumber } from "./values.js";

const MIB = 1024 * 1024;
const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;

export const READ_AND_WRITE = PERM.read + PERM.write;
export const DEFAULT_DELAY_LEVELS = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h";

/** Parses a list like `1s 5s 10m 2h 1d` into milliseconds. */
function parseDelayLevels(list: string): number[] {
  return list.split(/\s+/).map((level) => {
    const [, digits, unit] = /^(\d+)([a-z]+)$/.exec(level.toLowerCase()) ?? [];
    const ms = Number(digits) * (Object.entries(UNIT_MS).find(([symbol]) => symbol === unit)?.[1] ?? NaN);
    if (Number.isNaN(ms))
      throw new Error(`${quoted(level)} is not a delay like 500ms, 5s, 10m, 2h or 1d; spaces separate them`);
    if (ms > LIMITS.delayMs) throw new Error(`${quoted(level)} is over the longest delay, 3d`);
    return ms;
  });
}

/** Parses hours of the day like `04;16`, or `*` for every hour. */
function parseHours(list: string): number[] {
  if (list === "*") return Array.from({ length: 24 }, (_, hour) => hour);
  const hours = splitList(list);
  if (hours.length > 0 && hours.every((hour) => /^([01]?\d|2[0-3])$/.test(hour))) return hours.map(Number);
  throw new Error("it must be hours of the day from 00 to 23, like 04;16, or * for any hour");
}

/** Parses `id-host:port;...`, where an id ends at its first dash. */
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

function parseStableAddress(text: string): string {
  const endpoint = parseAddress(text);
  if (isWildcard(endpoint.host)) throw new Error("it must be an address that clients can connect to");
  return formatAddress(endpoint);
}

/** RocketMQ reads commas as a list of folders to spread its log over. OrdoMQ uses one folder, so it rejects a comma. */
const storePath = pathValue
  .refine(
    (path) => !path.includes(","),
    "a store cannot be spread over folders; name one, without a comma. A broker that has run with this value made one folder with the comma in its name: move that folder",
  )
  .transform((path) => resolve(path));

export const brokerSchema = z.object({
  brokerClusterName: name.default("DefaultCluster"),
  brokerName: name.optional(),
  namesrvAddr: parsedBy(parseAddressList).optional(),
  bindAddress: host.optional(),
  listenPort: port.default(10_911),
  brokerIP1: host.optional(),
  advertisedPort: port.optional(),
  stableAddress: parsedBy(parseStableAddress).optional(),
  httpPort: portOrOff.optional(),
  vipPort: portOrOff.optional(),
  shutdownDrainMs: wholeNumber(0, 600_000).default(35_000),
  storePathRootDir: storePath.prefault("~/store"),
  storePathCommitLog: storePath.optional(),
  mappedFileSizeCommitLog: wholeNumber(64 * 1024, 4096 * MIB).default(1024 * MIB),
  fileReservedTime: decimal(0, 1_000_000).default(72),
  deleteWhen: parsedBy(parseHours).prefault("04"),
  cleanResourceInterval: wholeNumber(50, UNIT_MS.h).default(10_000),
  archiveDeleteDelay: wholeNumber(0, 720 * UNIT_MS.h).default(6 * UNIT_MS.h),
  diskMaxUsedSpaceRatio: wholeNumber(1, 100).default(75),
  cleanFileForciblyEnable: flag.default(false),
  diskSpaceCleanForciblyRatio: wholeNumber(1, 100).default(85),
  diskSpaceWarningLevelRatio: wholeNumber(1, 100).default(90),
  diskReserveBytes: wholeNumber(0, 1024 * MIB).default(8 * MIB),
  refillBytesPerSecond: wholeNumber(1024, 4096 * MIB).default(32 * MIB),
  maxLogFormat: wholeNumber(1, LOG_FORMAT).default(LOG_FORMAT),
  scrubBytesPerSecond: wholeNumber(0, 1024 * MIB).default(4 * MIB),
  maxMessageSize: wholeNumber(1, LIMITS.bodyBytes).default(4 * MIB),
  autoCreateTopicEnable: flag.default(true),
  defaultTopicQueueNums: wholeNumber(1, LIMITS.queuesPerShard).default(8),
  // RocketMQ also has the bits 1 (inherit) and 8 (priority). They mean nothing for a broker, and are ignored.
  brokerPermission: wholeNumber(0, 15).default(READ_AND_WRITE),
  rejectTransactionMessage: flag.default(false),
  enableDLegerCommitLog: flag.optional(),
  dLegerGroup: name.optional(),
  dLegerPeers: parsedBy(parsePeers).optional(),
  dLegerSelfId: z.string().optional(),
  dLegerListenPort: port.optional(),
  dLegerJoin: flag.default(false),
  preferredLeaderId: z.string().optional(),
  heartBeatTimeIntervalMs: wholeNumber(8, 60_000).default(100),
  electionTimeoutMs: wholeNumber(40, 600_000).default(800),
  consumerSessionTimeoutMs: wholeNumber(2000, 600_000).default(10_000),
  autoCreateSubscriptionGroup: flag.default(true),
  slaveReadEnable: flag.default(false),
  broadcastInstanceExpiryMs: wholeNumber(1000, 365 * UNIT_MS.d).default(3 * UNIT_MS.d),
  channelExpiredTimeout: wholeNumber(1000, UNIT_MS.d).default(120_000),
  lockMaxLiveTime: wholeNumber(1000, UNIT_MS.d).default(60_000),
  dedupWindowMs: wholeNumber(1000, LIMITS.dedupWindowMs).default(UNIT_MS.d),
  messageDelayLevel: parsedBy(parseDelayLevels).prefault(DEFAULT_DELAY_LEVELS),
  transactionTimeOut: wholeNumber(100, UNIT_MS.d).default(6000),
  transactionCheckInterval: wholeNumber(100, UNIT_MS.d).default(30_000),
  transactionCheckMax: wholeNumber(1, 1_000_000).default(15),
  brokerId: z
    .string()
    .regex(/^-?\d{1,9}$/, "it must be a whole number")
    .transform(Number)
    .default(0),
  brokerRole: oneOf("ASYNC_MASTER", "SYNC_MASTER", "SLAVE").default("ASYNC_MASTER"),
  ...bucketSchema.shape,
  ...securitySchema.shape,
});

export type BrokerValues = z.infer<typeof brokerSchema>;

/**
 * A misspelling of one of these keys is an error, because falling back to the default could lose messages, store them
 * in the wrong place or give clients more rights.
 */
export const BROKER_SAFETY_KEYS: readonly (keyof BrokerValues)[] = [
  "storePathRootDir",
  "storePathCommitLog",
  "fileReservedTime",
  "archiveBucket",
  "archiveEndpoint",
  "maxLogFormat",
  "dLegerJoin",
  "dedupWindowMs",
  "messageDelayLevel",
  "autoCreateTopicEnable",
  "autoCreateSubscriptionGroup",
  "brokerPermission",
  "rejectTransactionMessage",
];
