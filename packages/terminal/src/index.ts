export {
  durationFlag,
  endpointFlag,
  flagParser,
  hostListFlag,
  integerFlag,
  POSITION_FORMATS,
  positionFlag,
} from "./flags.js";
export { readLines } from "./lines.js";
export { EXIT_WITH_PARENT_VARIABLE, notifyParentReady, stopRequested } from "./signals.js";
export {
  cannotRead,
  cannotWrite,
  CliError,
  errnoCode,
  escapeControlChars,
  pluralize,
  printLine,
  printNote,
} from "./terminal.js";
export {
  absolutePath,
  decimal,
  flag,
  host,
  name,
  oneOf,
  parsedBy,
  pathValue,
  port,
  portOrOff,
  wholeNumber,
} from "./values.js";
