import { type DiskUsage, OrdoError, type PeerHello } from "@ordomq/protocol";
import type { Member, NodeId } from "@ordomq/raft";
import type { Clock } from "@ordomq/runtime";

/** A node that has sent a keepalive within this time counts as running. */
const RUNNING_MS = 3000;
const MAX_KNOWN_PEERS = 64;

export interface PeerInfo {
  readonly hello: PeerHello;
  disk: DiskUsage | undefined;
  lastSeenMs: number;
}

/** Keeps the addresses of the other nodes, and what each has reported about itself. */
export class AddressBook {
  /** The peer addresses from the conf file. A slave gets its master's from the name servers. */
  readonly configured: Map<NodeId, string>;
  readonly #clock: Clock;
  /** The one that was met last comes last. */
  readonly #known = new Map<NodeId, PeerInfo>();

  constructor(clock: Clock, configured: ReadonlyMap<NodeId, string>) {
    this.#clock = clock;
    this.configured = new Map(configured);
  }

  get(id: NodeId): PeerInfo | undefined {
    return this.#known.get(id);
  }

  /**
   * Returns a peer's address, or empty if it is unknown. This node's conf file takes precedence over the log, and for a
   * slave the address that it reports does.
   */
  peerAddressOf(id: NodeId, members: readonly Member[]): string {
    const { kind, peerAddress = "" } = this.get(id)?.hello ?? {};
    const stored = kind === "slave" ? "" : members.find((member) => member.id === id)?.address;
    return this.configured.get(id) || stored || peerAddress;
  }

  /**
   * Records a peer's hello. It throws if another store is running under that id, unless the caller has the address that
   * the membership lists.
   */
  onHello(hello: PeerHello, members: readonly Member[]): void {
    const { from, storeId, peerAddress } = hello;
    const before = this.get(from);
    const conflicts =
      before !== undefined && before.hello.storeId !== storeId && before.hello.peerAddress !== peerAddress;
    const expected = members.some(({ id, address }) => id === from && address === peerAddress);
    if (conflicts && !expected && this.#clock.now() - before.lastSeenMs < RUNNING_MS) {
      throw new OrdoError(
        "INVALID_ARGUMENT",
        `two nodes have the id ${from}: ${before.hello.peerAddress} and ${peerAddress}`,
      );
    }
    this.#known.delete(from);
    this.#known.set(from, { hello, disk: before?.disk, lastSeenMs: before?.lastSeenMs ?? -Infinity });
    const [oldest = ""] = this.#known.keys();
    if (this.#known.size > MAX_KNOWN_PEERS) this.#known.delete(oldest);
  }

  onKeepalive(id: NodeId, disk: DiskUsage | undefined): void {
    const known = this.get(id);
    if (known !== undefined) Object.assign(known, { disk, lastSeenMs: this.#clock.now() });
  }
}
