/** The names of the topics and consumer groups that RocketMQ keeps for itself. */

export const SYSTEM_TOPIC = {
  delayed: "SCHEDULE_TOPIC_XXXX",
  halfMessages: "RMQ_SYS_TRANS_HALF_TOPIC",
  decisions: "RMQ_SYS_TRANS_OP_HALF_TOPIC",
  abandonedTransactions: "TRANS_CHECK_MAX_TIME_TOPIC",
} as const;
export const RETRY_PREFIX = "%RETRY%";
/** RocketMQ 5 keeps a record in this topic for each message that a POP consumer has received. */
export const POP_LOG_PREFIX = "rmq_sys_REVIVE_LOG_";
/** Every broker has this consumer group from its start, so a pull under its name creates none. */
export const READER_GROUP = "TOOLS_CONSUMER";
export const TRANSACTION_CHECK_GROUP = "CID_RMQ_SYS_TRANS";

const TOPICS = new Set<string>([
  ...Object.values(SYSTEM_TOPIC),
  "TBW102",
  "BenchmarkTest",
  "SELF_TEST_TOPIC",
  "OFFSET_MOVED_EVENT",
  "CHECKPOINT_TOPIC",
]);
const GROUPS = new Set([
  READER_GROUP,
  "FILTERSRV_CONSUMER",
  "SCHEDULE_CONSUMER",
  "SELF_TEST_C_GROUP",
  "__MONITOR_CONSUMER",
  "CID_ONS-HTTP-PROXY",
]);

/** Each cluster and each broker group has a topic of its own name. */
export function isSystemTopic(name: string, clusters: readonly string[], brokerNames: readonly string[]): boolean {
  if (TOPICS.has(name) || /^(rmq_sys_|RMQ_SYS_|%RETRY%|%DLQ%)/.test(name) || brokerNames.includes(name)) return true;
  return clusters.some((cluster) => name === cluster || name === `${cluster}_REPLY_TOPIC`);
}

export function isSystemGroup(name: string): boolean {
  return GROUPS.has(name) || /^CID_(RMQ_SYS_|ONSAPI_|DefaultHeartBeatSyncerTopic)/.test(name);
}
