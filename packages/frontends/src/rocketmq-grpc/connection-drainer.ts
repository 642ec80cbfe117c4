import type { Socket } from "node:net";
import type { Clock } from "@ordomq/runtime";
import type { Port } from "@ordomq/transport";

/** Longer than an election takes, and short enough to leave a send one of its three attempts. */
const DRAIN_AFTER_MS = 3000;
/** Long enough for a client to be refused here, and go on to the next address. */
const REFUSE_MS = 2000;

/**
 * Moves RocketMQ clients off a node that has no leader.
 *
 * Such a client stays with a node for as long as its connection lasts, and then tries the same address list from its
 * start. So a node that is cut off from its broker group closes their connections, and for a moment refuses new ones
 * from their hosts.
 */
export class ConnectionDrainer {
  readonly #clock: Clock;
  readonly #sockets = new Set<Socket>();
  readonly #refusedHosts = new Set<string | undefined>();
  #refuseUntilMs = 0;
  #leaderlessMs = 0;

  constructor(clock: Clock, port: Pick<Port, "setAcceptFilter">) {
    this.#clock = clock;
    port.setAcceptFilter(
      ({ remoteAddress }) => this.#clock.now() >= this.#refuseUntilMs || !this.#refusedHosts.has(remoteAddress),
    );
  }

  /** Records a connection on which a RocketMQ client has called. */
  track(socket: Socket): void {
    if (this.#sockets.has(socket)) return;
    this.#sockets.add(socket);
    socket.once("close", () => this.#sockets.delete(socket));
  }

  /** Returns true when the node has been leaderless for long enough to drain its connections. */
  tick(elapsedMs: number, leaderless: boolean): boolean {
    this.#leaderlessMs = leaderless ? this.#leaderlessMs + elapsedMs : 0;
    if (!leaderless) this.#refuseUntilMs = 0;
    return this.#leaderlessMs >= DRAIN_AFTER_MS && this.#sockets.size > 0;
  }

  drain(): void {
    this.#leaderlessMs = 0;
    this.#refuseUntilMs = this.#clock.now() + REFUSE_MS;
    this.#refusedHosts.clear();
    for (const socket of this.#sockets) {
      this.#refusedHosts.add(socket.remoteAddress);
      socket.destroy();
    }
  }
}
