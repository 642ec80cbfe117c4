export { Broker, type BrokerParts } from "./broker.js";
export { type BrokerConfig, storeOptionsOf } from "./config.js";
export type { Edit, IndexStore, Pair } from "./indexes/index-store.js";
export { brokerHttpInterface } from "./monitoring/monitor.js";
export { copyLog, isUnfinishedCopy, openBackup, type LogPage, pagesOf } from "./offline/copy.js";
export { summarizeStore, openForRecovery, forceNewCluster, type StoreSummary } from "./offline/recover.js";
export { checkStoreFormat, type RunningBroker, startBroker } from "./start-broker.js";
