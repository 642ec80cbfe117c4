export { parseBrokerConf } from "./conf/broker-conf.js";
export { checkTogether, type ConfFile, type Finding, type NameServerFile } from "./conf/check.js";
export { formatConf, readConfText } from "./conf/conf-file.js";
export { type ConfSummary, isNameServerFile, summarizeConf } from "./conf/conf-summary.js";
export {
  DEFAULT_NAME_SERVER,
  DEFAULT_NAME_SERVER_FLAGS,
  DEFAULT_NAME_SERVER_PORT,
  type NameServerFlags,
  parseNameServerConf,
} from "./conf/namesrv-conf.js";
export { portableSettings } from "./conf/portable-settings.js";
export { SECRET_FILES } from "./conf/security-keys.js";
export {
  durationFlag,
  endpointFlag,
  flagParser,
  hostListFlag,
  positionFlag,
  POSITION_FORMATS,
  integerFlag,
} from "./flags.js";
export { readLines } from "./lines.js";
export { freePort } from "./local/free-ports.js";
export { CLIENTS, LocalCluster, type LocalClusterOptions } from "./local/local-cluster.js";
export { poll } from "./local/poll.js";
export { ServerProcess } from "./local/server-process.js";
export { notifyParentReady, stopRequested } from "./signals.js";
export {
  cannotRead,
  cannotWrite,
  CliError,
  pluralize,
  printNote,
  escapeControlChars,
  printLine,
  errnoCode,
} from "./terminal.js";
