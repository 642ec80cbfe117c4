import { type DiskUsage, OrdoError, type PeerHello } from "@ordomq/protocol";
import type { Member, NodeId } from "@ordomq/raft";
import type { Clock } from "@ordomq/runtime";
import { LRUCache } from "lru-cache";

/** A node that has sent a keepalive within this time counts as running. */
const RUNNING_MS = 3000;
const MAX_KNOWN_PEERS = 64;

export interface PeerInfo {
  readonly hello: PeerHello;
  disk: DiskUsage | undefined;
  stopping: boolean;
  lastSeenMs: number;
}

/** Keeps the addresses of the other nodes, and what each has reported about itself. */
export class AddressBook {
  /** The peer addresses from the conf file. A slave gets its master's from the name servers. */
  readonly configured: Map<NodeId, string>;
  readonly #clock: Clock;
  /** The peers that have sent a hello most recently. */
  readonly #known = new LRUCache<NodeId, PeerInfo>({ max: MAX_KNOWN_PEERS });

  constructor(clock: Clock, configured: ReadonlyMap<NodeId, string>) {
    this.#clock = clock;
    this.configured = new Map(configured);
  }

  get(id: NodeId): PeerInfo | undefined {
    return this.#known.peek(id);
  }

  /**
   * Returns a peer's address, or empty if it is unknown. The order of precedence is this node's conf file, the
   * membership in the log, and the address that the peer reports. For a slave, the log is skipped.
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
    this.#known.set(from, {
      hello,
      disk: before?.disk,
      stopping: before?.stopping ?? false,
      lastSeenMs: before?.lastSeenMs ?? -Infinity,
    });
  }

  onKeepalive(id: NodeId, disk: DiskUsage | undefined, stopping: boolean): void {
    const known = this.get(id);
    if (known !== undefined) Object.assign(known, { disk, stopping, lastSeenMs: this.#clock.now() });
  }
}
