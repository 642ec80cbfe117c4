export { Broker, type BrokerParts } from "./broker.js";
export { type BrokerConfig, storeOptionsOf } from "./config.js";
export type { Edit, IndexStore, Pair } from "./indexes/index-store.js";
export { type RunningBroker, startBroker } from "./start-broker.js";
