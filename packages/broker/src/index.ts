export { Broker, type BrokerParts } from "./broker.js";
export { type BrokerConfig, storeOptionsOf } from "./config.js";
export { brokerHttpInterface, BrokerMonitor } from "./monitoring/broker-monitor.js";
export { copyLog, isUnfinishedCopy, type LogPage, openBackup, pagesOf } from "./offline/copy-log.js";
export { forceNewCluster, openForRecovery, type StoreSummary, summarizeStore } from "./offline/force-new-cluster.js";
export type { Edit, IndexStore, Pair } from "./storage/indexes/index-store.js";
export { INDEX_DESCRIPTORS, LevelStore } from "./storage/indexes/level-store.js";
