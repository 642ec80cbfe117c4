/** What the commands that run a server share. */
import { readConfText } from "@ordomq/conf";
import { CliError } from "@ordomq/terminal";
import { type Logger, pino, stdTimeFunctions } from "pino";
import { logDestination } from "./log-destination.js";

export interface ServerOptions {
  readonly configFile?: string;
  readonly logLevel: string;
}

export function createLogger(level: string, base: object, warnings: readonly string[]): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  const log = pino(
    { level, base: { pid: process.pid, ...base }, formatters, timestamp: stdTimeFunctions.isoTime },
    logDestination(),
  );
  for (const warning of warnings) log.warn(warning);
  return log;
}

export async function readServerConf(configFile: string | undefined): Promise<[path: string, text: string]> {
  if (configFile === undefined) return ["the default settings", ""];
  const text = await readConfText(configFile);
  // A copy that failed must not turn a member of a group into a single node.
  if (text.trim() === "") throw new CliError(`${configFile} is empty; leave out -c for the default settings`);
  return [configFile, text];
}
