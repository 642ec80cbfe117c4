/** This package copies a running RocketMQ cluster to OrdoMQ, for `ordo migrate`. */
export type { Summary } from "./cut-over/cut-over.js";
export { migrate, type MigrationListener, type MigrationOptions, type Progress } from "./migration.js";
export type { Plan } from "./plan/describe-plan.js";
export { socketDialer } from "./source/socket-dialer.js";
