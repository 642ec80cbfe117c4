export { checkStoreFormat, type RunningBroker, startBroker } from "./start-broker.js";
