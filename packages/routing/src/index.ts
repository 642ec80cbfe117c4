/** Finds routes, topics and leaders, and makes changes that span broker groups, for the SDK and for brokers that forward calls. */
export { AdminCall, beforeWriting, writeToEach } from "./admin/admin-call.js";
export { notSubscribed, type ProgressReset, type ResetPosition, resetProgress } from "./admin/reset-progress.js";
export { changeTopic, DEFAULT_QUEUES, planTopicChange, removeTopic, type TopicChanges } from "./admin/topic-change.js";
export { checkRegistered, findHosts } from "./admin/topic-hosts.js";
export type { BrokerGroup } from "./broker-group.js";
export { closeCluster, type Cluster, openCluster } from "./cluster.js";
export { callDecide, type Decision, decideOnAnyBrokerGroup, firstWithOutcome } from "./decide.js";
export { partlyDoneError, toWriteError, withWriteOutcome } from "./errors.js";
export { type HostedKeyMessage, lastOfKey, lastOfKeyAnywhere, readKeyHistory } from "./key-history.js";
export type { TopicHistory } from "./key-hosts.js";
export { isInOneQueue } from "./key-hosts.js";
export { LeaderStream, type LeaderStreamHandler } from "./leader-stream.js";
export { type QueueChoice, resolveQueue } from "./queue-choice.js";
export { retryDelayMs } from "./retry.js";
export type { LeaderTopicCopies } from "./topic-catalog.js";
