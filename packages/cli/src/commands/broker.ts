import { setFlagsFromString } from "node:v8";
import { storeOptionsOf } from "@ordomq/broker";
import { StoreError } from "@ordomq/commitlog";
import { formatConf, parseBrokerConf } from "@ordomq/conf";
import { messageOf } from "@ordomq/protocol";
import { startBroker } from "@ordomq/server";
import { CliError, errnoCode, notifyParentReady, printNote, stopRequested } from "@ordomq/terminal";
import { VERSION } from "../version.js";
import { createLogger, readServerConf, type ServerOptions } from "./server.js";

/** A hung disk must not keep a node that has been told to stop. Its store is safe at any moment. */
const STOP_TIMEOUT_MS = 20_000;

export interface BrokerOptions extends ServerOptions {
  readonly namesrvAddr?: readonly string[];
  readonly printConfigItem?: boolean;
}

export async function runBroker(options: BrokerOptions): Promise<void> {
  const sources = { flag: options.namesrvAddr, environment: process.env };
  const { config, warnings } = parseBrokerConf(...(await readServerConf(options.configFile)), sources);
  if (options.printConfigItem) {
    for (const warning of warnings) printNote(`warning: ${warning}`);
    return void process.stdout.write(
      formatConf(Object.fromEntries(config.settings.map(({ key, value }) => [key, value]))),
    );
  }
  // V8 counts message buffers against the room that it leaves above the live heap, which in a broker is small. At the
  // default, a loaded leader runs several full collections a second.
  setFlagsFromString("--heap-growing-percent=300");
  const stopping = stopRequested();
  const log = createLogger(options.logLevel, { brokerName: config.brokerName, nodeId: config.nodeId }, warnings);
  const explained = (error: unknown): unknown => {
    if (errnoCode(error) !== "")
      return new CliError(`cannot use the store ${config.storeDirectory}: ${messageOf(error)}`);
    if (!(error instanceof StoreError) || error.code !== "STORE_DAMAGED") return error;
    const remedy = storeOptionsOf(config).repairable
      ? "It keeps being damaged, so replace the disk; the leader refills an empty store"
      : "Restore a backup, or keep what is sound with `ordo store recover`";
    return new CliError(`${error.message}. ${remedy}`);
  };

  const startKillTimer = (): void =>
    void setTimeout(() => {
      log.fatal("stopping takes too long; the disk may be hung");
      // process.exit would wait for the thread that the disk holds.
      process.kill(process.pid, "SIGKILL");
    }, STOP_TIMEOUT_MS).unref();
  // The disk may hang while the node is still starting.
  void stopping.then(startKillTimer);

  const broker = await startBroker(config, log, VERSION).catch((error: unknown) => Promise.reject(explained(error)));
  notifyParentReady();
  const end = await Promise.race([stopping, broker.halted.then((cause) => ({ cause }))]);
  if (typeof end === "string") log.info({ reason: end }, "stopping");
  else {
    log.fatal({ cause: messageOf(end.cause) }, "the node cannot go on safely, and stops");
    startKillTimer();
  }
  const failure = await broker.stop().then(
    () => null,
    (cause: unknown) => ({ cause }),
  );
  const stopCause = typeof end === "string" ? failure : end;
  if (stopCause !== null) throw explained(stopCause.cause);
  log.info("stopped");
}
