import { join, relative } from "node:path";
import { CommitLog, lockDirectory, nodeDisk } from "@ordomq/commitlog";
import { GrpcNetwork, GrpcServer, systemClock, systemRandomness } from "@ordomq/protocol";
import type { Logger } from "pino";
import { Broker } from "./broker.js";
import { type BrokerConfig, storeOptionsOf } from "./config.js";
import { LevelStore } from "./indexes/level-store.js";

export interface RunningBroker {
  /** Resolves with the cause if the node stops itself. It must still be stopped. */
  readonly halted: Promise<unknown>;
  /** Hands leadership over, then frees the ports and the store. */
  stop(): Promise<void>;
}

/** Runs a broker on this machine's disk, clock and network. If it cannot start, it leaves nothing open. */
export async function startBroker(config: BrokerConfig, log: Logger): Promise<RunningBroker> {
  const { storeDirectory, logDirectory, bindAddress: host } = config;
  const closers: (() => Promise<void> | void)[] = [];
  const stop = async (): Promise<void> => {
    const close = closers.pop();
    if (close !== undefined) await Promise.resolve().then(close).finally(stop);
  };
  try {
    // The log's directory has its own lock, since two conf files can differ in their root and still share it.
    for (const directory of relative(storeDirectory, logDirectory) === ""
      ? [storeDirectory]
      : [storeDirectory, logDirectory]) {
      const lock = await lockDirectory(directory);
      closers.push(() => lock.release());
    }
    const store = await CommitLog.open({
      ...storeOptionsOf(config),
      disk: nodeDisk,
      newStoreId: systemRandomness.id(),
    });
    closers.push(() => store.close());
    const indexStore = await LevelStore.open(join(storeDirectory, "index"));
    const network = new GrpcNetwork();
    const onBug = (error: unknown): void => log.error({ err: error }, "a request failed");
    const clientRouter = new GrpcServer(onBug);
    const peerRouter = new GrpcServer(onBug);
    closers.push(
      () => indexStore.close(),
      () => network.close(),
      () => peerRouter.close(),
      () => clientRouter.close(),
    );

    let onHalt: (cause: unknown) => void;
    const halted = new Promise<unknown>((resolve) => (onHalt = resolve));
    const broker = await Broker.open({
      config,
      log,
      clock: systemClock,
      random: systemRandomness,
      network,
      store,
      indexStore,
      clientRouter,
      peerRouter,
      onHalt: (cause) => onHalt(cause),
    });
    await clientRouter.listen({ host, port: config.listenPort }, "listenPort");
    if (config.peerPort !== null)
      await peerRouter.listen({ host, port: config.peerPort }, "the peer port in dLegerPeers");
    closers.push(() => broker.stop());
    broker.start();
    log.info({ address: config.advertisedAddress, store: storeDirectory, entries: store.lastIndex }, "broker started");
    return { halted, stop };
  } catch (error) {
    await stop().catch(() => {});
    throw error;
  }
}
