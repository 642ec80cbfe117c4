import type { BrokerConfig } from "@ordomq/broker";
import { parseBrokerConf } from "./broker-conf.js";
import { brokerSchema, type BrokerValues, INERT_BROKER_KEYS } from "./broker-keys.js";
import { parseConf } from "./conf-file.js";

/** Whether a key still makes sense in a scratch cluster. Names, addresses and paths never leave their file. */
const PORTABLE: Readonly<Record<keyof BrokerValues, boolean>> = {
  brokerClusterName: false,
  brokerName: false,
  namesrvAddr: false,
  bindAddress: false,
  listenPort: false,
  brokerIP1: false,
  advertisedPort: false,
  storePathRootDir: false,
  storePathCommitLog: false,
  enableDLegerCommitLog: false,
  dLegerGroup: false,
  dLegerPeers: false,
  dLegerSelfId: false,
  dLegerListenPort: false,
  brokerId: false,
  brokerRole: false,
  mappedFileSizeCommitLog: true,
  scrubBytesPerSecond: true,
  maxMessageSize: true,
  autoCreateTopicEnable: true,
  defaultTopicQueueNums: true,
  heartBeatTimeIntervalMs: true,
  electionTimeoutMs: true,
  consumerSessionTimeoutMs: true,
  autoCreateSubscriptionGroup: false,
  slaveReadEnable: true,
  broadcastInstanceExpiryMs: true,
  dedupWindowMs: true,
  messageDelayLevel: true,
  transactionTimeOut: true,
  transactionCheckInterval: true,
  transactionCheckMax: true,
  aclEnable: true,
  "tls.server.mode": true,
};

export interface PortableSettings {
  readonly settings: Record<string, string>;
  /** A broker with those settings. */
  readonly config: BrokerConfig;
  /** How many nodes the file lists. */
  readonly members: number;
  readonly warnings: string[];
}

/** The part of a broker's conf file, whole or not, that can be tried elsewhere. */
export function portableSettings(path: string, text: string): PortableSettings {
  const { given, values, warnings } = parseConf(path, text, { schema: brokerSchema, inert: INERT_BROKER_KEYS });
  const keys = Object.entries(PORTABLE);
  const settings = Object.fromEntries(
    [...given].filter(([name]) => keys.some(([key, portable]) => portable && key === name)),
  );
  // The other keys are unset after the file's own lines, so that an error still names its line.
  const unset = keys.flatMap(([key, portable]) => (portable ? [] : `${key}=`));
  const { config } = parseBrokerConf(path, [text, "", ...unset, "enableDLegerCommitLog=false"].join("\n"));
  return { settings, config, members: values.dLegerPeers?.size ?? 1, warnings };
}
