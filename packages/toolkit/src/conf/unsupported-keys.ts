/** This module rejects RocketMQ keys that are harmless at some values and ask for an unsupported feature at others. */
import { LIMITS } from "@ordomq/protocol";
import type { BrokerValues } from "./broker-keys.js";
import type { Conf } from "./conf-file.js";
import type { SecurityValues } from "./security-keys.js";

export interface Unsupported<Values> {
  /** Returns true if this value asks for the unsupported feature. */
  readonly asks: (text: string, values: Values) => boolean;
  /** The text completes the sentence "KEY ...". It omits the value, which may hold a password. */
  readonly problem: string;
}

type Table<Values> = Readonly<Record<string, Unsupported<Values>>>;

/** Java reads "yes" as false, but whoever wrote it meant true. */
const isOn = (text: string): boolean => text.toLowerCase() !== "false";
const isOff = (text: string): boolean => text.toLowerCase() !== "true";
const isSet = (): boolean => true;
const isRaft = ({ enableDLegerCommitLog }: BrokerValues): boolean => enableDLegerCommitLog === true;

const USE_RAFT = "for failover, use a Raft group (enableDLegerCommitLog=true)";

const ACCESS_CONTROL: Unsupported<SecurityValues> = {
  asks: (text, { aclEnable }) => isOn(text) && aclEnable !== true,
  problem:
    'asks for access control, which here is aclEnable=true with the accounts in a file; "ordo secure" sets that up',
};

const AUTH_PLUG_IN: Unsupported<SecurityValues> = {
  asks: (text) => !text.startsWith("org.apache.rocketmq.auth."),
  problem: "names a Java class, whose checks would not run; put its rules in the accounts file, and remove the key",
};

const SHARED: Table<SecurityValues> = {
  authenticationEnabled: ACCESS_CONTROL,
  authorizationEnabled: ACCESS_CONTROL,
  authenticationProvider: AUTH_PLUG_IN,
  authenticationMetadataProvider: AUTH_PLUG_IN,
  authenticationStrategy: AUTH_PLUG_IN,
  authorizationProvider: AUTH_PLUG_IN,
  authorizationMetadataProvider: AUTH_PLUG_IN,
  authorizationStrategy: AUTH_PLUG_IN,
  useTLS: {
    asks: (text, values) =>
      isOn(text) &&
      !values["tls.enable"] &&
      ![values["tls.server.mode"], values["tls.peer.mode"]].includes("enforcing"),
    problem: "asks for TLS on this server's own calls; set tls.enable=true and tls.server.mode",
  },
  "tls.config.file": { asks: isSet, problem: "names a file that is not read; move its keys into this file" },
  socksProxyConfig: {
    asks: (text) => !/^\{\s*\}$/.test(text),
    problem: "names a proxy, but servers call each other directly; remove the key",
  },
};

const STOPPED_TIMERS: Unsupported<BrokerValues> = {
  asks: isOn,
  problem: "holds delayed messages back, but here they are delivered when due; remove the key",
};

const LIGHT_QUEUES: Unsupported<BrokerValues> = {
  asks: isOn,
  problem: "asks for light message queues, but here a message goes to its topic alone; use tags, and remove the key",
};

const COPIES: Unsupported<BrokerValues> = {
  asks: (text, values) => !(Number(text) <= 2) && values.brokerRole === "SYNC_MASTER" && !isRaft(values),
  problem: "asks for over two copies, but a SYNC_MASTER waits for one slave; a Raft group of five waits for three",
};

export const UNSUPPORTED_BROKER_KEYS: Table<BrokerValues> = {
  ...SHARED,
  enableControllerMode: {
    asks: isOn,
    problem: `asks for a controller, and without one no slave would take over; ${USE_RAFT}`,
  },
  enableSlaveActingMaster: {
    asks: (text, values) => isOn(text) && !isRaft(values),
    problem: `asks slaves to serve consumer groups while the master is down, which they do not; ${USE_RAFT}`,
  },
  inSyncReplicas: COPIES,
  minInSyncReplicas: COPIES,
  duplicationEnable: {
    asks: isOn,
    problem: "expects another program to replicate the log; use a slave or a Raft group, and remove the key",
  },
  brokerConfigPaths: { asks: isSet, problem: "belongs to a broker container; run one broker for each of those files" },
  messageStorePlugIn: {
    asks: isSet,
    problem: "names a Java class, such as tiered storage, that would not run; remove the key, and check the retention",
  },
  readOnlyCommitLogStorePaths: {
    asks: isSet,
    problem: "names folders that would not be read, since the log lies in one folder; remove the key",
  },
  storePathDLedgerCommitLog: {
    asks: (_text, values) => isRaft(values),
    problem: "would not move the log; remove the key, and give a new store's folder as storePathCommitLog",
  },
  fetchNamesrvAddrByAddressServer: {
    asks: (text, { namesrvAddr }) => isOn(text) && namesrvAddr === undefined,
    problem: "asks a web server for the name servers, which is not done; list them in namesrvAddr",
  },
  fetchNameSrvAddrByDnsLookup: {
    asks: isOn,
    problem: "takes every address of a name for a name server, but only one would be used; list each in namesrvAddr",
  },
  rejectPullConsumerEnable: {
    asks: isOn,
    problem:
      "keeps pull consumers out, but here every kind is served; restrict consumers by account, and remove the key",
  },
  startAcceptSendRequestTimeStamp: {
    asks: (text) => !(Number(text) <= Date.now()),
    problem: "refuses sends until a time that has not come; use brokerPermission=4 until then",
  },
  timerStopEnqueue: STOPPED_TIMERS,
  timerStopDequeue: STOPPED_TIMERS,
  timerMaxDelaySec: {
    asks: (text) => !(Number(text) * 1000 <= LIMITS.delayMs),
    problem: `allows delays that would be refused; lower it to ${LIMITS.delayMs / 1000} once no sender needs more`,
  },
  enableLmq: LIGHT_QUEUES,
  enableMultiDispatch: LIGHT_QUEUES,
};

const HIDDEN_TOPICS: Unsupported<SecurityValues> = {
  asks: isOff,
  problem:
    "hides the names of topics, which every caller sees here; limit the callers with aclEnable, and remove the key",
};

export const UNSUPPORTED_NAME_SERVER_KEYS: Table<SecurityValues> = {
  ...SHARED,
  enableControllerInNamesrv: { asks: isOn, problem: `asks for a controller, and there is none; ${USE_RAFT}` },
  clusterTest: { asks: isOn, problem: "takes missing routes from another cluster, which is not done; remove the key" },
  enableAllTopicList: HIDDEN_TOPICS,
  enableTopicList: HIDDEN_TOPICS,
};

/** A near misspelling of a key in the table is treated as that key. */
export function refuseUnsupported<Values>(conf: Conf<Values>, table: Table<Values>): void {
  for (const [key, { asks, problem }] of Object.entries(table)) {
    const text = conf.given.get(key);
    if (text !== undefined && asks(text, conf.values)) throw conf.problem(key, problem);
    const slip = conf.unknown.find((each) => each.nearest === key && each.value !== "");
    if (text === undefined && slip !== undefined && asks(slip.value, conf.values))
      throw conf.problem(slip.key, `is not a key; did you mean ${key}? That ${problem}`);
  }
}
