import { applyNameServerChanges, OrdoError, type RequestHeader, toOrdoError } from "@ordomq/protocol";
import { closeCluster, type Cluster, openCluster } from "@ordomq/routing";
import type { Method } from "@ordomq/transport";
import type { NodeContext } from "../node-context.js";
import type { Leadership, LeadershipListener } from "./leadership.js";

/**
 * The leader's client of the other broker groups. It finds them as the SDK does, and starts no timer until it is first
 * used. It ends with the leadership.
 */
export class BrokerGroups implements LeadershipListener {
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  #cluster: Cluster | null = null;

  constructor(context: NodeContext, leadership: Leadership) {
    this.#context = context;
    this.#leadership = leadership;
    leadership.addListener(this);
  }

  /** Throws `NOT_LEADER` once the leadership has ended. */
  get cluster(): Cluster {
    this.#leadership.assertActive();
    const { clock, random, network, config } = this.#context;
    this.#cluster ??= openCluster(
      // The network is the node's, and outlives this leadership.
      { clock, random, network: { call: network.call.bind(network), open: network.open.bind(network), close() {} } },
      applyNameServerChanges(config.nameServers, this.#leadership.state.nameServers),
    );
    return this.#cluster;
  }

  /** The error is `UNAVAILABLE` if `work` passes its deadline, and `NOT_LEADER` if this leadership ends first. */
  async use<T>(work: (cluster: Cluster) => Promise<T>): Promise<T> {
    try {
      return await work(this.cluster);
    } catch (cause) {
      this.#leadership.assertActive();
      const { code, message } = toOrdoError(cause);
      throw code === "DEADLINE_EXCEEDED" ? new OrdoError("UNAVAILABLE", message) : cause;
    }
  }

  /** Calls the leader of a broker group, through elections. It fails as `use` does. */
  call<Request extends { header: RequestHeader | undefined }, Reply>(
    brokerName: string,
    method: Method<Request, Reply>,
    request: (header: RequestHeader) => NoInfer<Request>,
    timeoutMs: number,
  ): Promise<Reply> {
    return this.use(({ directory, clock }) => {
      const group = directory.group(brokerName);
      return group.call(method, request(group.header), clock.now() + timeoutMs);
    });
  }

  onLeadershipEnd(): void {
    if (this.#cluster !== null) closeCluster(this.#cluster);
  }
}
