/** This module runs a broker as the main job of a process: it starts the node, and stops it on a signal or a halt. */
import { type BrokerConfig, storeOptionsOf } from "@ordomq/broker";
import { StoreError } from "@ordomq/commitlog";
import { messageOf } from "@ordomq/protocol";
import { CliError, errnoCode, notifyParentReady, stopRequested } from "@ordomq/terminal";
import type { Logger } from "pino";
import { limitHeapGrowth } from "./heap-growth.js";
import { type RunningBroker, startBroker } from "./start-broker.js";

/**
 * A node that takes longer than this to stop kills itself, since its disk may be hung. Its store survives a kill at any
 * time.
 */
const STOP_TIMEOUT_MS = 20_000;

/** Resolves once the node has stopped on request. Rejects if it could not start, halted, or failed while stopping. */
export async function runBroker(config: BrokerConfig, log: Logger, version: string): Promise<void> {
  limitHeapGrowth();
  const stopping = stopRequested();
  // The timer is armed here because the disk may hang while the node is still starting.
  const killTimer = stopping.then(() => startKillTimer(log));

  const broker = await startBroker(config, log, version).catch((error: unknown) =>
    Promise.reject(withRemedy(error, config)),
  );
  notifyParentReady();
  const halted = broker.halted.then((cause) => ({ cause }));
  let end = await Promise.race([stopping, halted]);
  if (typeof end === "string") log.info({ reason: end }, "stopping");
  if (typeof end === "string" && broker.hasClassicClients()) {
    clearTimeout(await killTimer);
    end = await Promise.race([halted, drain(broker).then(() => stopping)]);
    startKillTimer(log);
  }
  if (typeof end !== "string") {
    log.fatal({ cause: messageOf(end.cause) }, "the node cannot continue safely, and is stopping");
    startKillTimer(log);
  }
  const stopFailure = await broker.stop().then(
    () => null,
    (cause: unknown) => ({ cause }),
  );
  const failure = typeof end === "string" ? stopFailure : end;
  if (failure !== null) throw withRemedy(failure.cause, config);
  log.info("stopped");
}

/** A second signal ends the wait for the clients, and only a third kills the process. */
async function drain(broker: RunningBroker): Promise<void> {
  const wait = new AbortController();
  for (const event of [stopRequested(wait.signal), broker.halted]) void event.then(() => wait.abort());
  await broker.drain(wait.signal);
  wait.abort();
}

function startKillTimer(log: Logger): NodeJS.Timeout {
  return setTimeout(() => {
    log.fatal("stopping takes too long; the disk may be hung");
    // process.exit would wait for the thread that is blocked on the disk.
    process.kill(process.pid, "SIGKILL");
  }, STOP_TIMEOUT_MS).unref();
}

/** Turns a failure of the store into a message that tells the operator what to do. Other errors pass unchanged. */
function withRemedy(error: unknown, config: BrokerConfig): unknown {
  if (errnoCode(error) !== "")
    return new CliError(`cannot use the store ${config.storeDirectory}: ${messageOf(error)}`);
  if (!(error instanceof StoreError) || error.code !== "STORE_DAMAGED") return error;
  const remedy = storeOptionsOf(config).repairable
    ? "The store keeps getting corrupted, so replace the disk; the leader re-replicates an empty store"
    : "Restore a backup, or keep the valid part with `ordo store recover`";
  return new CliError(`${error.message}. ${remedy}`);
}
