/** This module rejects RocketMQ keys that are harmless at some values and ask for an unsupported feature at others. */
import { LIMITS } from "@ordomq/protocol";
import type { BrokerValues } from "./broker-keys.js";
import type { Conf } from "./conf-file.js";
import type { SecurityValues } from "./security-keys.js";

export interface UnsupportedRule<Values> {
  /** Returns true if this value asks for the unsupported feature. */
  readonly applies: (text: string, values: Values) => boolean;
  /** The text completes the sentence "KEY ...". It omits the value, which may hold a password. */
  readonly problem: string;
}

type RuleTable<Values> = Readonly<Record<string, UnsupportedRule<Values>>>;

/** Any value but "false" counts as on. Java reads "yes" as false, but whoever wrote it meant true. */
const isOn = (text: string): boolean => text.toLowerCase() !== "false";
const isOff = (text: string): boolean => text.toLowerCase() !== "true";
const isSet = (): boolean => true;
const isRaft = ({ enableDLegerCommitLog }: BrokerValues): boolean => enableDLegerCommitLog === true;

const USE_RAFT = "for failover, use a Raft group (enableDLegerCommitLog=true)";

const ACCESS_CONTROL: UnsupportedRule<SecurityValues> = {
  applies: (text, { aclEnable }) => isOn(text) && aclEnable !== true,
  problem:
    'asks for access control, which here is aclEnable=true with the accounts in a file; "ordo secure" sets that up',
};

const AUTH_PLUG_IN: UnsupportedRule<SecurityValues> = {
  applies: (text) => !text.startsWith("org.apache.rocketmq.auth."),
  problem: "names a Java class, whose checks would not run; put its rules in the accounts file, and remove the key",
};

const SHARED: RuleTable<SecurityValues> = {
  authenticationEnabled: ACCESS_CONTROL,
  authorizationEnabled: ACCESS_CONTROL,
  authenticationProvider: AUTH_PLUG_IN,
  authenticationMetadataProvider: AUTH_PLUG_IN,
  authenticationStrategy: AUTH_PLUG_IN,
  authorizationProvider: AUTH_PLUG_IN,
  authorizationMetadataProvider: AUTH_PLUG_IN,
  authorizationStrategy: AUTH_PLUG_IN,
  useTLS: {
    applies: (text, values) =>
      isOn(text) &&
      !values["tls.enable"] &&
      ![values["tls.server.mode"], values["tls.peer.mode"]].includes("enforcing"),
    problem: "asks for TLS on this server's own calls; set tls.enable=true and tls.server.mode",
  },
  "tls.config.file": { applies: isSet, problem: "names a file that is not read; move its keys into this file" },
  socksProxyConfig: {
    applies: (text) => !/^\{\s*\}$/.test(text),
    problem: "names a proxy, but servers call each other directly; remove the key",
  },
};

const STOPPED_TIMERS: UnsupportedRule<BrokerValues> = {
  applies: isOn,
  problem: "holds delayed messages back, but here they are delivered when due; remove the key",
};

const LIGHT_QUEUES: UnsupportedRule<BrokerValues> = {
  applies: isOn,
  problem: "asks for light message queues, but here a message goes to its topic alone; use tags, and remove the key",
};

const REPLICA_COUNT: UnsupportedRule<BrokerValues> = {
  applies: (text, values) => !(Number(text) <= 2) && values.brokerRole === "SYNC_MASTER" && !isRaft(values),
  problem: "asks for over two copies, but a SYNC_MASTER waits for one slave; a Raft group of five waits for three",
};

export const UNSUPPORTED_BROKER_KEYS: RuleTable<BrokerValues> = {
  ...SHARED,
  enableControllerMode: {
    applies: isOn,
    problem: `asks for a controller, and without one no slave would take over; ${USE_RAFT}`,
  },
  enableSlaveActingMaster: {
    applies: (text, values) => isOn(text) && !isRaft(values),
    problem: `asks slaves to serve consumer groups while the master is down, which they do not; ${USE_RAFT}`,
  },
  inSyncReplicas: REPLICA_COUNT,
  minInSyncReplicas: REPLICA_COUNT,
  duplicationEnable: {
    applies: isOn,
    problem: "expects another program to replicate the log; use a slave or a Raft group, and remove the key",
  },
  brokerConfigPaths: {
    applies: isSet,
    problem: "belongs to a broker container; run one broker for each of those files",
  },
  messageStorePlugIn: {
    applies: isSet,
    problem: "names a Java class, such as tiered storage, that would not run; remove the key, and check the retention",
  },
  readOnlyCommitLogStorePaths: {
    applies: isSet,
    problem: "names folders that would not be read, since the log lies in one folder; remove the key",
  },
  storePathDLedgerCommitLog: {
    applies: (_text, values) => isRaft(values),
    problem: "would not move the log; remove the key, and give a new store's folder as storePathCommitLog",
  },
  fetchNamesrvAddrByAddressServer: {
    applies: (text, { namesrvAddr }) => isOn(text) && namesrvAddr === undefined,
    problem: "asks a web server for the name servers, which is not done; list them in namesrvAddr",
  },
  fetchNameSrvAddrByDnsLookup: {
    applies: isOn,
    problem: "takes every address of a name for a name server, but only one would be used; list each in namesrvAddr",
  },
  rejectPullConsumerEnable: {
    applies: isOn,
    problem:
      "keeps pull consumers out, but here every kind is served; restrict consumers by account, and remove the key",
  },
  startAcceptSendRequestTimeStamp: {
    applies: (text) => !(Number(text) <= Date.now()),
    problem: "refuses sends until a time that has not come; use brokerPermission=4 until then",
  },
  timerStopEnqueue: STOPPED_TIMERS,
  timerStopDequeue: STOPPED_TIMERS,
  timerMaxDelaySec: {
    applies: (text) => !(Number(text) * 1000 <= LIMITS.delayMs),
    problem: `allows delays that would be refused; lower it to ${LIMITS.delayMs / 1000} once no sender needs more`,
  },
  enableLmq: LIGHT_QUEUES,
  enableMultiDispatch: LIGHT_QUEUES,
};

const HIDDEN_TOPICS: UnsupportedRule<SecurityValues> = {
  applies: isOff,
  problem:
    "hides the names of topics, which every caller sees here; limit the callers with aclEnable, and remove the key",
};

export const UNSUPPORTED_NAME_SERVER_KEYS: RuleTable<SecurityValues> = {
  ...SHARED,
  enableControllerInNamesrv: { applies: isOn, problem: `asks for a controller, and there is none; ${USE_RAFT}` },
  clusterTest: {
    applies: isOn,
    problem: "takes missing routes from another cluster, which is not done; remove the key",
  },
  enableAllTopicList: HIDDEN_TOPICS,
  enableTopicList: HIDDEN_TOPICS,
};

/** Throws if the conf asks for an unsupported feature. A near misspelling of a key in `table` counts as that key. */
export function rejectUnsupported<Values>(conf: Conf<Values>, table: RuleTable<Values>): void {
  for (const [key, { applies, problem }] of Object.entries(table)) {
    const text = conf.given.get(key);
    if (text !== undefined && applies(text, conf.values)) throw conf.problem(key, problem);
    const typo = conf.unknown.find((each) => each.nearest === key && each.value !== "");
    if (text === undefined && typo !== undefined && applies(typo.value, conf.values))
      throw conf.problem(typo.key, `is not a key; did you mean ${key}? That ${problem}`);
  }
}
