/**
 * This module explains an unknown admin command. It names the replacement for each command of mqadmin 4.9 or 5 that
 * `ordo admin` lacks, and suggests a correction for a misspelling.
 */
import { closest, distance } from "fastest-levenshtein";

const ADVICE: readonly (readonly [names: string, advice: string])[] = [
  ["updateTopicPerm", "use updateTopic -t TOPIC -p PERM, which keeps the rest"],
  ["updateTopicList", "run updateTopic for each topic"],
  ["updateOrderConf", "use updateTopic -o true; a strict topic's queue map is its order conf"],
  [
    "updateStaticTopic remappingStaticTopic",
    "use updateTopic -o true for keys that stay put, and resizeTopic to move them",
  ],
  ["topicClusterList", "use topicRoute -t TOPIC"],
  ["cleanUnusedTopic", "use deleteTopic, which leaves nothing behind"],
  ["updateSubGroupList", "run updateSubGroup for each consumer group"],
  ["getConsumerConfig", "use updateSubGroup -g GROUP with no other flag, which prints the settings"],
  ["setConsumeMode", "none is needed, since each consumer chooses how it consumes; see consumerConnection"],
  ["skipAccumulatedMessage", "use resetOffsetByTime -s last"],
  ["cloneGroupOffset", "read the offsets with consumerProgress, and set each with resetOffsetByTime -b -q -o"],
  [
    "statsAll brokerConsumeStats",
    "use consumerProgress for every consumer group's lag; the rates are among the brokers' metrics",
  ],
  ["startMonitoring exportMetrics", "scrape the brokers' /metrics, or use consumerProgress"],
  ["allocateMQ", "the brokers allocate the queues; consumerConnection shows how"],
  ["exportPopRecord", "use consumerStatus, which counts the messages in flight"],
  ["producer", "use producerConnection -g GROUP"],
  ["queryMsgByUniqueKey", "use queryMsgById; a message has one id"],
  [
    "queryMsgTraceById",
    "no trace is stored; use queryMsgById, or ordo console for a message's state in each consumer group",
  ],
  ["printMsgByQueue queryCq", "use consumeMessage -t TOPIC -b BROKER -i QUEUE"],
  ["sendMsgStatus checkMsgSendRT clusterRT", "use sendMessage for one send, or ordo bench for latencies"],
  ["exportConfigs", "use getBrokerConfig --json"],
  [
    "exportMetadata exportMetadataInRocksDB rocksDBConfigToJson",
    "use topicList --json and consumerProgress --json, or backup",
  ],
  ["updateBrokerConfig", "edit the conf file and restart one node at a time; for brokerPermission, use wipeWritePerm"],
  ["getNamesrvConfig updateNamesrvConfig", "a name server's settings are its conf file and the flags of ordo namesrv"],
  [
    "updateKvConfig deleteKvConfig",
    "there is none, since name servers store nothing; for order, use updateTopic -o true",
  ],
  [
    "cleanExpiredCQ deleteExpiredCommitLog",
    "there is none, since brokers delete what expires by fileReservedTime themselves",
  ],
  ["checkRocksdbCqWriteProgress", "use brokerStatus, or ordo store verify on a stopped node"],
  ["dumpCompactionLog", "there is none, since no topic is compacted; printMsg shows a topic's messages"],
  [
    "getColdDataFlowCtrInfo updateColdDataFlowCtrGroupConfig removeColdDataFlowCtrGroupConfig setCommitLogReadAheadMode",
    "there is none, since reading old messages has no settings",
  ],
  ["haStatus getSyncStateSet getBrokerEpoch getControllerMetaData", "use raftStatus"],
  [
    "getControllerConfig updateControllerConfig",
    "there is no controller, since each broker group elects its leader; see raftStatus",
  ],
  ["electMaster", "use transferLeader"],
  ["addBroker", "use addNode, and start the node with ordo broker"],
  ["removeBroker cleanBrokerMetadata", "use removeNode"],
  ["resetMasterFlushOffset", "there is none, since a slave finds its place in the log itself; see raftStatus"],
  [
    "createUser updateUser deleteUser getUser listUser copyUser createAcl updateAcl deleteAcl getAcl listAcl copyAcl " +
      "updateAclConfig deleteAclConfig deleteAccessConfig getAccessConfigSubCommand clusterAclConfigVersion",
    "accounts are in the accounts file (plain_acl.yml), which servers read again when it changes; ordo check checks it",
  ],
  ["updateGlobalWhiteAddr", "there is none, since every caller needs its keys, from any address"],
];

/** The map's keys are the command names in lower case. */
const OTHER_COMMANDS = new Map(
  ADVICE.flatMap(([names, advice]) => names.split(" ").map((name) => [name.toLowerCase(), { name, advice }] as const)),
);

/** Returns the error message for a name that is not one of `commands`. */
export function unknownCommandMessage(written: string, commands: readonly string[]): string {
  const lowerCase = written.toLowerCase();
  const other = OTHER_COMMANDS.get(lowerCase);
  if (other !== undefined) return `mqadmin's ${other.name} is not a command here: ${other.advice}`;
  const nearest = closest(
    lowerCase,
    commands.map((name) => name.toLowerCase()),
  );
  const suggestion =
    distance(lowerCase, nearest) <= 3 ? commands.find((name) => name.toLowerCase() === nearest) : undefined;
  return `there is no admin command ${written}; ${suggestion ? `did you mean ${suggestion}?` : "see ordo admin --help"}`;
}
