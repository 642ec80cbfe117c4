import { setFlagsFromString } from "node:v8";
import { startBroker } from "@ordomq/broker";
import { StoreError } from "@ordomq/commitlog";
import { startNameServer } from "@ordomq/namesrv";
import { messageOf, parseAddressList } from "@ordomq/protocol";
import {
  announceReady,
  CliError,
  parseBrokerConf,
  parseNameServerConf,
  readConfText,
  stopRequested,
  systemCode,
} from "@ordomq/toolkit";
import { destination, type Logger, pino, stdTimeFunctions } from "pino";

/** A hung disk must not keep a node that has been told to stop. Its store is safe at any moment. */
const STOP_TIMEOUT_MS = 20_000;

export interface ServerOptions {
  readonly configFile?: string;
  readonly namesrvAddr?: readonly string[];
  readonly logLevel: string;
}

function createLogger(level: string, base: object, warnings: readonly string[]): Logger {
  const formatters = { level: (label: string): object => ({ level: label }) };
  const log = pino(
    { level, base: { pid: process.pid, ...base }, formatters, timestamp: stdTimeFunctions.isoTime },
    destination({ sync: true }),
  );
  for (const warning of warnings) log.warn(warning);
  return log;
}

async function confOf({ configFile }: ServerOptions): Promise<[path: string, text: string]> {
  if (configFile === undefined) return ["the default settings", ""];
  const text = await readConfText(configFile);
  // A copy that failed must not turn a member of a group into a single node.
  if (text.trim() === "") throw new CliError(`${configFile} is empty; leave out -c for the default settings`);
  return [configFile, text];
}

export async function runNameServer(options: ServerOptions): Promise<void> {
  const stopping = stopRequested();
  const { config, warnings } = parseNameServerConf(...(await confOf(options)));
  const log = createLogger(options.logLevel, {}, warnings);
  const server = await startNameServer(config, log);
  announceReady();
  log.info({ reason: await stopping }, "stopping");
  await server.stop();
  log.info("stopped");
}

export async function runBroker(options: ServerOptions): Promise<void> {
  // V8 counts message buffers against the room that it leaves above the live heap, which in a broker is small. At the
  // default, a loaded leader runs several full collections a second.
  setFlagsFromString("--heap-growing-percent=300");
  const stopping = stopRequested();
  const fromEnvironment = options.namesrvAddr === undefined ? process.env.NAMESRV_ADDR : undefined;
  const sources = {
    flag: options.namesrvAddr,
    environment: fromEnvironment ? parseAddressList(fromEnvironment) : undefined,
  };
  const { config, warnings } = parseBrokerConf(...(await confOf(options)), sources);
  const log = createLogger(options.logLevel, { brokerName: config.brokerName, nodeId: config.nodeId }, warnings);
  const explained = (error: unknown): unknown => {
    if (systemCode(error) !== "")
      return new CliError(`cannot use the store ${config.storeDirectory}: ${messageOf(error)}`);
    if (!(error instanceof StoreError) || error.code !== "STORE_DAMAGED") return error;
    const remedy =
      config.peers.size > 0
        ? "It keeps being damaged, so replace the disk; the leader refills an empty store"
        : "Restore the store from a copy";
    return new CliError(`${error.message}. ${remedy}`);
  };

  const broker = await startBroker(config, log).catch((error: unknown) => Promise.reject(explained(error)));
  announceReady();
  const end = await Promise.race([stopping, broker.halted.then((cause) => ({ cause }))]);
  if (typeof end === "string") log.info({ reason: end }, "stopping");
  else log.fatal({ cause: messageOf(end.cause) }, "the node cannot go on safely, and stops");
  setTimeout(() => {
    log.fatal("stopping takes too long; the disk may be hung");
    process.kill(process.pid, "SIGKILL");
  }, STOP_TIMEOUT_MS).unref();
  const failure = await broker.stop().then(
    () => null,
    (cause: unknown) => ({ cause }),
  );
  const trouble = typeof end === "string" ? failure : end;
  if (trouble !== null) throw explained(trouble.cause);
  log.info("stopped");
}
