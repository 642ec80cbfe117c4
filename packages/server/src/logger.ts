/** This module creates a server's logger, which writes JSON lines to standard output. */
import { destination, type DestinationStream, type Logger, pino, stdTimeFunctions } from "pino";

/** Lines that cannot be written are buffered up to this size, and later ones are dropped. */
const MAX_UNWRITTEN_BYTES = 1024 * 1024;

/** Every line carries the fields of `base`. The conf file's `warnings` are logged first. */
export function createLogger(level: string, base: object, warnings: readonly string[]): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  const log = pino(
    { level, base: { pid: process.pid, ...base }, formatters, timestamp: stdTimeFunctions.isoTime },
    standardOutput(),
  );
  for (const warning of warnings) log.warn(warning);
  return log;
}

/** Write errors are ignored, because standard output may be a file on a full disk, and that must not stop a server. */
function standardOutput(): DestinationStream {
  const output = destination({ sync: true, maxLength: MAX_UNWRITTEN_BYTES });
  output.on("error", () => {});
  // The stream retries its buffered lines only after a write that fits in `maxLength`. An empty write always fits.
  output.on("drop", () => output.write(""));
  return output;
}
