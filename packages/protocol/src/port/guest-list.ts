/** This module tracks the open connections of one port, and enforces the limits on their number. */
import type { Socket } from "node:net";
import { messageOf, OrdoError } from "../errors.js";
import type { Complaints } from "./complaints.js";
import type { Descriptor, DescriptorBudget } from "./descriptor-budget.js";
import type { Visitor } from "./visitor.js";

const MAX_STRANGERS = 2048;
const STRANGER_STAY_MS = 30_000;

/** The port's own, writable view of a connection. */
export type Guest = { -readonly [Key in keyof Visitor]: Visitor[Key] };

/** Unauthenticated connections are counted separately, so that they cannot crowd out authenticated clients. */
export class GuestList {
  readonly #maxClients: number;
  readonly #budget: DescriptorBudget;
  readonly #complaints: Complaints;
  readonly #descriptors = new Map<Guest, Descriptor>();
  readonly #byPeer = new Map<string, Guest>();
  /** Oldest first. */
  readonly #strangers = new Map<Guest, NodeJS.Timeout>();
  readonly #clients = new Set<Guest>();

  constructor(maxClients: number, budget: DescriptorBudget, complaints: Complaints) {
    this.#maxClients = maxClients;
    this.#budget = budget;
    this.#complaints = complaints;
  }

  get size(): number {
    return this.#byPeer.size;
  }

  /**
   * Returns null if no descriptor is available, or if another connection has the same remote address and port. That can
   * happen when the other connection goes to a different local address, and a call identifies its connection only by
   * the remote end.
   */
  enter(socket: Socket): Guest | null {
    const peer = peerOf(socket);
    if (this.#byPeer.has(peer)) return null;
    const [oldest] = this.#strangers.keys();
    if (oldest !== undefined && this.#strangers.size >= MAX_STRANGERS) this.#expel(oldest);
    const descriptor = this.#budget.accept(this, () => this.#expel(guest));
    if (descriptor === null) {
      const limit = `the limit of ${this.#budget.limit} open files (ulimit -n)`;
      this.#complaints.make({ client: peer }, `more connections come at once than fit ${limit}, and some are closed`);
      return null;
    }
    const guest: Guest = {
      socket,
      peer,
      secure: false,
      certified: false,
      objection: null,
      stranger: true,
      settle: (as): void => this.#loggingRefusal(guest, () => this.#settle(guest, as)),
      beginCall: (streaming): (() => void) => this.#loggingRefusal(guest, () => descriptor.beginCall(streaming)),
    };
    this.#descriptors.set(guest, descriptor);
    this.#byPeer.set(peer, guest);
    this.#strangers.set(
      guest,
      setTimeout(() => this.#expel(guest), STRANGER_STAY_MS),
    );
    socket.once("close", () => this.#expel(guest));
    return guest;
  }

  find(peer: string): Guest | undefined {
    return this.#byPeer.get(peer);
  }

  expelAll(): void {
    for (const guest of this.#byPeer.values()) this.#expel(guest);
  }

  #settle(guest: Guest, as: "client" | "node"): void {
    if (!guest.stranger || !this.#strangers.has(guest)) return;
    if (as === "client" && this.#clients.size >= this.#maxClients)
      throw new OrdoError(
        "LIMIT_EXCEEDED",
        `this port serves at most ${this.#maxClients} connections (maxConnections)`,
      );
    this.#descriptors.get(guest)?.settle(as);
    if (as === "client") this.#clients.add(guest);
    guest.stranger = false;
    clearTimeout(this.#strangers.get(guest));
    this.#strangers.delete(guest);
  }

  #loggingRefusal<T>({ peer }: Guest, admit: () => T): T {
    try {
      return admit();
    } catch (error) {
      this.#complaints.make({ client: peer }, `refused a client: ${messageOf(error)}`);
      throw error;
    }
  }

  #expel(guest: Guest): void {
    this.#descriptors.get(guest)?.release();
    this.#descriptors.delete(guest);
    clearTimeout(this.#strangers.get(guest));
    this.#strangers.delete(guest);
    this.#clients.delete(guest);
    if (this.#byPeer.get(guest.peer) === guest) this.#byPeer.delete(guest.peer);
    guest.socket.destroy();
  }
}

export function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress}:${remotePort}`;
}
