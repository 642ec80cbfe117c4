/** This package reads the conf files of brokers and name servers, validates them, and turns them into configuration. */
export { parseBrokerConf } from "./broker-conf.js";
export { formatConf, isConfVariable, readConfText, readServerConf } from "./conf-file.js";
export { type ConfSummary, isNameServerFile, summarizeConf } from "./conf-summary.js";
export { checkTogether, type ConfFile, type Finding, type NameServerFile } from "./cross-check.js";
export {
  DEFAULT_NAME_SERVER,
  DEFAULT_NAME_SERVER_FLAGS,
  DEFAULT_NAME_SERVER_PORT,
  type NameServerFlags,
  parseNameServerConf,
} from "./namesrv-conf.js";
export { portableSettings } from "./portable-settings.js";
export { SECRET_FILES } from "./security-keys.js";
