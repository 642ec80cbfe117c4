/** The composition root of a broker process: it opens the store, and wires the broker to its front ends and ports. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { authorizedRouter, HttpServer, Security } from "@ordomq/auth";
import {
  ARCHIVE_DESCRIPTORS,
  Broker,
  type BrokerConfig,
  BrokerMonitor,
  ClusterApi,
  INDEX_DESCRIPTORS,
  LevelStore,
  storeOptionsOf,
} from "@ordomq/broker";
import {
  Ballast,
  CommitLog,
  explainFullDisk,
  lockStore,
  nodeDisk,
  readIdentities,
  restrictToOwner,
  STORE_DESCRIPTORS,
  type StoreLocation,
} from "@ordomq/commitlog";
import { brokerRemoting, ClientRelay, Gateway, Resolver, serveNativeGrpc, serveRemoting } from "@ordomq/frontends";
import { messageOf } from "@ordomq/protocol";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import {
  GrpcNetwork,
  GrpcServer,
  Port,
  processDescriptors,
  reserveDescriptors,
  ThrottledLogger,
} from "@ordomq/transport";
import type { Logger } from "pino";
import { brokerHttpInterface } from "./http-interface.js";
import { collectingAfterReads } from "./read-garbage.js";

const DISK_POLL_MS = 1000;

export interface RunningBroker {
  /** Resolves with the cause if the node halts because it cannot continue safely. The caller must still call `stop`. */
  readonly halted: Promise<unknown>;
  /** Whether RocketMQ's classic clients depend on this node. */
  hasClassicClients(): boolean;
  /** Lets the classic clients move to other nodes. It comes before `stop`, and `signal` ends its wait. */
  drain(signal: AbortSignal): Promise<void>;
  /** Transfers leadership, then frees the ports and the store. */
  stop(): Promise<void>;
}

/** Throws if the store has a newer format. It runs before the lock is taken, so such a store is never written to. */
export async function checkStoreFormat(directories: Omit<StoreLocation, "disk">): Promise<void> {
  await readIdentities({ ...directories, disk: nodeDisk });
}

/** Runs a broker on this machine's disk, clock and network. If it cannot start, it leaves nothing open. */
export async function startBroker(config: BrokerConfig, log: Logger, version: string): Promise<RunningBroker> {
  const { storeDirectory, logDirectory, bindAddress: host } = config;
  const closers: (() => Promise<void> | void)[] = [];
  let running = false;
  const stop = async (): Promise<void> => {
    running = false;
    const close = closers.pop();
    if (close !== undefined) await Promise.resolve().then(close).finally(stop);
  };
  try {
    const s3 = config.archiveBucket && (await import("./s3-store.js"));
    const objectStore = config.archiveBucket && s3 && s3.openBucket(config.archiveBucket);
    closers.push(
      reserveDescriptors(
        STORE_DESCRIPTORS + INDEX_DESCRIPTORS + ARCHIVE_DESCRIPTORS + (s3?.BUCKET_DESCRIPTORS ?? 0),
        config.security.maxConnections,
        log,
      ),
    );
    const security = await Security.open(config.security, [host], log);
    closers.push(() => security.close());
    const directories = { rootDirectory: storeDirectory, logDirectory };
    await checkStoreFormat(directories);
    const lock = await lockStore(directories);
    closers.push(() => lock.release());
    const monitor = new BrokerMonitor(config, version);
    const http = new HttpServer(brokerHttpInterface(security.authorizer, monitor), security.policyOf("http"), log);
    closers.push(
      () => monitor.metrics.close(),
      () => http.close(),
    );
    if (config.httpPort !== null) await http.listen({ host, port: config.httpPort }, "httpPort");
    // A node that is starting or stopping does not wait for disk space.
    const waitToRetry = (): Promise<void> => (running ? sleep(DISK_POLL_MS) : Promise.reject(new Error("not running")));
    const throttledLog = new ThrottledLogger(log);
    const ballast = new Ballast({
      disk: monitor.timed(collectingAfterReads(nodeDisk)),
      ...lock.ballast,
      bytes: config.retention.reserveBytes,
      waitToRetry,
      freeDescriptors: (): void => {
        throttledLog.warn({}, "the store found no free file descriptor; it waits, and clients' connections are closed");
        processDescriptors.noteShortage();
      },
    });
    const store = await CommitLog.open({
      ...storeOptionsOf(config),
      disk: ballast.disk,
      newStoreId: systemRandomness.id(),
    });
    closers.push(() => store.close());
    const exposed = await restrictToOwner(directories);
    if (exposed.length > 0)
      log.warn(
        { paths: exposed.slice(0, 5) },
        "other users may read files of the store, and this user cannot change that",
      );
    const indexStore = await LevelStore.open(join(storeDirectory, "index"), ballast);
    const network = new GrpcNetwork(security.dialOptions);
    const clientServer = new GrpcServer(log, security.policyOf("grpc"));
    const peerServer = config.peerPort === null ? clientServer : new GrpcServer(log, security.policyOf("grpc"));
    const clientRouter = authorizedRouter(clientServer, security.authorizer);
    const peerRouter = peerServer === clientServer ? clientRouter : authorizedRouter(peerServer, security.authorizer);
    closers.push(
      () => indexStore.close(),
      () => network.close(),
      () => peerServer.close(),
      () => clientServer.close(),
    );

    let onHalt: (cause: unknown) => void;
    const halted = new Promise<unknown>((resolve) => (onHalt = resolve));
    const broker = await Broker.open({
      config,
      log,
      clock: systemClock,
      random: systemRandomness,
      network,
      version,
      store,
      ballast,
      indexStore,
      objectStore,
      peerRouter,
      onHalt: (cause) => onHalt(cause),
    });
    monitor.watch(broker);
    // Forwarded calls get connections of their own, so that they never delay the node's Raft traffic or heartbeats.
    const forwarding = { clock: systemClock, random: systemRandomness, network: new GrpcNetwork(security.dialOptions) };
    const cluster = new ClusterApi(forwarding, config, broker);
    const { clock, random } = forwarding;
    const relay = new ClientRelay(config, forwarding.network, cluster);
    relay.serve(clientRouter);
    serveNativeGrpc(clientRouter, relay.withProducers(broker.api), clock);
    const gateway = new Gateway(clientServer, security, { config, log, clock, random, cluster });
    const remoting = brokerRemoting({ relay, resolver: new Resolver(clock), config, log, clock, random, cluster });
    const vipPort = new Port(security.policyOf("grpc"), "h2", log, (socket) => void socket.destroy());
    serveRemoting(remoting, [clientServer.port, vipPort], { authorizer: security.authorizer, clock, log });
    closers.push(
      () => vipPort.close(),
      () => forwarding.network.close(),
      () => cluster.close(),
      () => gateway.close(),
      () => remoting.close(),
    );
    await clientServer.listen({ host, port: config.listenPort }, "listenPort");
    if (config.peerPort !== null)
      await peerServer.listen({ host, port: config.peerPort }, "the peer port in dLegerPeers");
    await listenOnVipPort(vipPort, config, log);
    // The bucket's calls are ended first, so that the broker never waits for one as it stops.
    closers.push(
      () => broker.stop(),
      () => objectStore?.close(),
    );
    running = true;
    broker.start();
    log.info({ address: config.advertisedAddress, store: storeDirectory, entries: store.lastIndex }, "broker started");
    return {
      halted,
      hasClassicClients: () => remoting.hasClients,
      drain: (signal) => remoting.drain(broker, signal),
      stop,
    };
  } catch (error) {
    await stop().catch(() => {});
    throw explainFullDisk(error, storeDirectory);
  }
}

/** A port that was taken is not tried again: its owner may be a neighbour, which needs it back after a restart. */
async function listenOnVipPort(port: Port, { vip, bindAddress: host }: BrokerConfig, log: Logger): Promise<void> {
  if (vip === null) return;
  await port.listen({ host, port: vip.port }, "vipPort").catch((error: unknown) => {
    if (vip.required) throw error;
    log.warn({ cause: messageOf(error) }, "running without the VIP port; set vipPort=off if something else needs it");
  });
}
