/** This package has what command-line programs share: flag parsers, line input, stop signals and safe output. */
export { flagParser, integerFlag } from "./flags.js";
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
