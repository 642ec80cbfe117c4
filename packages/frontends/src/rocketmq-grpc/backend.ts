import { Relay } from "@ordomq/client";
import { isDeadLetterTopic, OrdoError, type Topic, type TransactionCheck } from "@ordomq/protocol";
import { type BrokerGroup, closeCluster, type Cluster, openCluster } from "@ordomq/routing";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { type DialOptions, GrpcNetwork, localAddressOf, type Network } from "@ordomq/transport";
import type { GatewayConfig, HostNode } from "./host.js";

/** Just under the 3 s that RocketMQ's clients give a call, so that a send is not stored long after they gave up. */
const SEND_DEADLINE_MS = 2500;
const BUFFERED_BYTES = 64 * 1024 * 1024;
/** How long a route waits for the name servers, if there is an older one to give. */
const FRESHNESS_WAIT_MS = 500;

/** The gateway's side as a client of the broker groups, its own among them. */
export class Backend {
  readonly cluster: Cluster;
  readonly relay: Relay;
  readonly #config: GatewayConfig;
  readonly #node: HostNode;

  constructor(
    config: GatewayConfig,
    dialOptions: DialOptions,
    node: HostNode,
    onCheck: (check: TransactionCheck) => Promise<void>,
  ) {
    this.#config = config;
    this.#node = node;
    const environment = { clock: systemClock, random: systemRandomness, network: networkOf(config, dialOptions) };
    this.cluster = openCluster(environment, node.nameServers);
    this.#learnOwnGroup();
    this.cluster.directory.refresh().catch(() => {});
    this.relay = new Relay(this.cluster, {
      instance: `gateway-${config.nodeId}`,
      deadlineMs: SEND_DEADLINE_MS,
      maxBufferedBytes: BUFFERED_BYTES + config.maxBodyBytes,
      onCheck,
    });
  }

  get home(): BrokerGroup {
    return this.cluster.directory.group(this.#config.brokerName);
  }

  /** Perhaps an old copy. A leader says so when that matters. */
  async topic(name: string, deadlineAtMs: number): Promise<Topic> {
    return this.#known(name) ?? this.cluster.topics.require(name, deadlineAtMs);
  }

  /** As the name servers have it, if they answer soon. */
  async freshTopic(name: string, deadlineAtMs: number): Promise<Topic> {
    const { topics, lifetime } = this.cluster;
    this.#learnOwnGroup();
    if (this.#known(name) !== undefined) await Promise.race([topics.refresh(name), lifetime.sleep(FRESHNESS_WAIT_MS)]);
    return this.topic(name, deadlineAtMs);
  }

  /** A name from a client. One that no group has must not be remembered. */
  async group(brokerName: string): Promise<BrokerGroup> {
    const { directory } = this.cluster;
    if (!directory.knows(brokerName)) await directory.refresh().catch(() => {});
    if (directory.knows(brokerName)) return directory.group(brokerName);
    throw new OrdoError("UNAVAILABLE", `no broker group is registered under the name ${JSON.stringify(brokerName)}`);
  }

  async close(): Promise<void> {
    await this.relay.close();
    closeCluster(this.cluster);
  }

  #known(name: string): Topic | undefined {
    if (isDeadLetterTopic(name)) return undefined;
    const { topics } = this.cluster;
    const [known, own] = [topics.cached(name), this.#node.topic(name)];
    return own?.open === true && own.revision > (known?.revision ?? -1) ? topics.cacheFromLeader(own) : known;
  }

  #learnOwnGroup(): void {
    const { clusterName } = this.#config;
    this.cluster.directory.updateOwnGroup({ ...this.#node.status, clusterName, leaderId: "" });
  }
}

/** Behind a NAT, a node cannot always reach itself at the address that its clients use. */
function networkOf({ advertisedAddress, bindAddress, listenPort }: GatewayConfig, dialOptions: DialOptions): Network {
  const network = new GrpcNetwork(dialOptions);
  const own = localAddressOf({ host: bindAddress, port: listenPort });
  const direct = (address: string): string => (address === advertisedAddress ? own : address);
  return {
    call: (address, ...rest) => network.call(direct(address), ...rest),
    open: (address, ...rest) => network.open(direct(address), ...rest),
    close: (): void => network.close(),
  };
}
