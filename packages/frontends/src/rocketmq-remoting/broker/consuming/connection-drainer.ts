import type { Connection } from "@ordomq/rocketmq";
import { every, type Timer } from "@ordomq/runtime";
import type { RemotingContext } from "../context.js";

const TICK_MS = 500;
/** Longer than an election takes. A send that has been held for this long has timed out in its client. */
const DRAIN_AFTER_MS = 3000;

/**
 * Moves clients off a node that is cut off from its leader. A client stays with a node for as long as its connection
 * lasts. Once that is reset, it dials the broker group's stable address again, and so reaches another node.
 */
export class ConnectionDrainer {
  readonly #context: RemotingContext;
  readonly #connections = new Set<Connection>();
  #ticker: Timer | null = null;
  #leaderlessMs = 0;
  #draining = false;

  constructor(context: RemotingContext) {
    this.#context = context;
  }

  /** True while this node is closing connections, which then says nothing of whether their clients live. */
  get draining(): boolean {
    return this.#draining;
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

  /** The node is stopping, and is about to close every connection. */
  close(): void {
    this.#draining = true;
    this.#ticker?.cancel();
  }

  #tick(): void {
    const { cluster, log } = this.#context;
    this.#leaderlessMs = cluster.leaderless ? this.#leaderlessMs + TICK_MS : 0;
    if (this.#leaderlessMs < DRAIN_AFTER_MS) return;
    log.warn("this node knows of no leader, and resets the connections of RocketMQ's classic clients");
    this.#draining = true;
    for (const connection of this.#connections) connection.close();
    this.#draining = false;
  }
}
