import type { Connection } from "@ordomq/rocketmq";
import { every, type Timer } from "@ordomq/runtime";
import type { RemotingContext } from "../context.js";

const TICK_MS = 500;
/** Longer than an election takes. A send that has been held for this long has timed out in its client. */
const DRAIN_AFTER_MS = 3000;
/** The longest timeout of a consumer's blocking call, after which Java closes its connection. */
const CLIENT_TIMEOUT_MS = 5000;

/**
 * Moves clients off a node that is cut off from its leader. A client stays with a node for as long as its connection
 * lasts. Once that is reset, it dials the broker group's stable address again, and so reaches another node.
 */
export class ConnectionDrainer {
  readonly #context: RemotingContext;
  readonly #connections = new Set<Connection>();
  #ticker: Timer | null = null;
  #leaderlessMs = 0;
  #leaderlessAtMs = -Infinity;

  constructor(context: RemotingContext) {
    this.#context = context;
  }

  /** While this is true, the end of a connection is no sign that its client has gone. */
  get lostLeaderRecently(): boolean {
    const { clock, cluster } = this.#context;
    return cluster.leaderless || clock.now() - this.#leaderlessAtMs < CLIENT_TIMEOUT_MS;
  }

  track(connection: Connection): void {
    this.#connections.add(connection);
    this.#ticker ??= every(this.#context.clock, TICK_MS, () => this.#tick());
    connection.onClose(() => {
      this.#connections.delete(connection);
      if (this.#connections.size > 0) return;
      this.#ticker?.cancel();
      [this.#ticker, this.#leaderlessMs] = [null, 0];
    });
  }

  #tick(): void {
    const { clock, cluster, log } = this.#context;
    if (cluster.leaderless) this.#leaderlessAtMs = clock.now();
    this.#leaderlessMs = cluster.leaderless ? this.#leaderlessMs + TICK_MS : 0;
    if (this.#leaderlessMs < DRAIN_AFTER_MS) return;
    log.warn("this node knows of no leader, and resets the connections of RocketMQ's classic clients");
    for (const connection of this.#connections) connection.close();
  }
}
