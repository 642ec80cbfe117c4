/** One node of a broker group, with its API, settings, monitoring and offline tools. */
export type { BrokerApi, LocalBrokerApi } from "./api/broker-api.js";
export { ClusterApi } from "./api/forwarding/cluster-api.js";
export type { ForwardingBrokerApi } from "./api/forwarding/forwarding-broker-api.js";
export type { ForwardedSend, SendReceipt } from "./api/forwarding/pending-send.js";
export { forEachOperation } from "./api/operation-methods.js";
export { Broker, type BrokerParts } from "./broker.js";
export { type BrokerConfig, type BucketConfig, storeOptionsOf } from "./config.js";
export type { ConsumerSession, ConsumerSessionListener } from "./consume/session/session-api.js";
export { BrokerMonitor } from "./monitoring/broker-monitor.js";
export { copyLog, isUnfinishedCopy, type LogPage, openBackup, pagesOf } from "./offline/copy-log.js";
export { forceNewCluster, openForRecovery, type StoreSummary, summarizeStore } from "./offline/force-new-cluster.js";
export type { AppendResult, ProducerListener, ProducerSession } from "./produce/producer-session.js";
export { ARCHIVE_DESCRIPTORS } from "./storage/archive/archive-folder.js";
export type { ObjectStore, StoredObject } from "./storage/archive/object-store.js";
export type { Edit, IndexStore, Pair } from "./storage/indexes/index-store.js";
export { INDEX_DESCRIPTORS, LevelStore } from "./storage/indexes/level-store.js";
