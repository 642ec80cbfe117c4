import type { Socket } from "node:net";
import { type Port, systemClock } from "@ordomq/protocol";

/** Longer than an election takes, and short enough to leave a send one of its three attempts. */
const ADRIFT_MS = 3000;
/** Long enough for a client to be refused here, and go on to the next address. */
const REFUSE_MS = 2000;

/**
 * Moves RocketMQ clients off a node that has no leader.
 *
 * Such a client stays with a node for as long as its connection lasts, and then tries the same address list from the
 * top. So a node that is cut off from its broker group closes their connections, and for a moment refuses new ones from
 * their hosts.
 */
export class Doorman {
  readonly #sockets = new Set<Socket>();
  readonly #refused = new Set<string | undefined>();
  #refuseUntilMs = 0;
  #adriftMs = 0;

  constructor(port: Port) {
    port.screen(({ remoteAddress }) => systemClock.now() >= this.#refuseUntilMs || !this.#refused.has(remoteAddress));
  }

  /** Records a connection on which a RocketMQ client has called. */
  note(socket: Socket): void {
    if (this.#sockets.has(socket)) return;
    this.#sockets.add(socket);
    socket.once("close", () => this.#sockets.delete(socket));
  }

  /** Returns true when the node has been leaderless for long enough to drain its connections. */
  passTime(elapsedMs: number, adrift: boolean): boolean {
    this.#adriftMs = adrift ? this.#adriftMs + elapsedMs : 0;
    if (!adrift) this.#refuseUntilMs = 0;
    return this.#adriftMs >= ADRIFT_MS && this.#sockets.size > 0;
  }

  turnAway(): void {
    this.#adriftMs = 0;
    this.#refuseUntilMs = systemClock.now() + REFUSE_MS;
    this.#refused.clear();
    for (const socket of this.#sockets) {
      this.#refused.add(socket.remoteAddress);
      socket.destroy();
    }
  }
}
