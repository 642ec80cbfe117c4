/** Stands for the load balancer behind a broker group's stable address. It runs on the clients' machine. */
import { OrdoError } from "@ordomq/protocol";
import type { Connection, RequestHandler } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import { sleep } from "../../util/waiting.js";
import { STABLE_ADDRESS } from "../classic-settings.js";

/** As in deploy/haproxy/haproxy.cfg. */
export const HEALTH_CHECK = { everyMs: 500, afterFailureMs: 100, timeoutMs: 700, fall: 2 } as const;

/** How a runner lets classic clients reach its servers. */
export interface RemotingNetwork {
  /** The client addresses of the broker group's members. */
  nodes(): readonly string[];
  /** Resolves with what the node says at /servingz. It may reject if the node does not answer in time. */
  healthOf(address: string): Promise<string>;
  dial(address: string, onRequest: RequestHandler): Connection;
}

interface Backend {
  readonly address: string;
  readonly connections: Set<Connection>;
  failedChecks: number;
  /** It keeps its connections, and gets no new ones. */
  stopping: boolean;
}

/** It gives connections to the healthy nodes in turn, and ends those of a node that has failed its checks. */
export class Forwarder {
  readonly #network: RemotingNetwork;
  readonly #clock: Clock;
  readonly #backends = new Map<string, Backend>();
  #turn = 0;
  #closed = false;

  constructor(network: RemotingNetwork, clock: Clock) {
    this.#network = network;
    this.#clock = clock;
  }

  /** Throws if no node is healthy. Any other address than the stable one is dialled as it is. */
  dial(address: string, onRequest: RequestHandler): Connection {
    if (address !== STABLE_ADDRESS) return this.#network.dial(address, onRequest);
    const healthy = this.#network
      .nodes()
      .map((node) => this.#backendAt(node))
      .filter(({ failedChecks, stopping }) => !stopping && failedChecks < HEALTH_CHECK.fall);
    const backend = healthy[this.#turn++ % healthy.length];
    if (backend === undefined) throw new OrdoError("UNAVAILABLE", "no node is healthy");
    const connection = this.#network.dial(backend.address, onRequest);
    backend.connections.add(connection);
    connection.onClose(() => backend.connections.delete(connection));
    return connection;
  }

  close(): void {
    this.#closed = true;
  }

  #backendAt(address: string): Backend {
    const known = this.#backends.get(address);
    if (known !== undefined) return known;
    const backend = { address, connections: new Set<Connection>(), failedChecks: 0, stopping: false };
    this.#backends.set(address, backend);
    void this.#watch(backend);
    return backend;
  }

  async #watch(backend: Backend): Promise<void> {
    while (!this.#closed && (backend.connections.size > 0 || this.#network.nodes().includes(backend.address))) {
      const health = await this.#network.healthOf(backend.address).catch(() => "no answer");
      backend.stopping = health === "stopping";
      backend.failedChecks = health === "serving" || backend.stopping ? 0 : backend.failedChecks + 1;
      if (backend.failedChecks >= HEALTH_CHECK.fall) for (const connection of backend.connections) connection.close();
      await sleep(this.#clock, backend.failedChecks === 1 ? HEALTH_CHECK.afterFailureMs : HEALTH_CHECK.everyMs);
    }
    this.#backends.delete(backend.address);
  }
}
