import type { ClusterApi, ForwardingBrokerApi } from "@ordomq/broker";
import { type Clock, withTimeout } from "@ordomq/runtime";

const CACHE_MS = 1000;
/** A client waits 3 s for its route, so the probe must end well before that. */
const PROBE_TIMEOUT_MS = 1000;

type Members = Pick<ForwardingBrokerApi, "memberAddresses" | "memberStatus">;

interface Entry {
  readonly down: Promise<ReadonlySet<string>>;
  /** Infinite while the members are being probed. */
  staleAtMs: number;
}

/** Finds the members of a broker group that do not answer, for the clients that cannot fail over by themselves. */
export class MemberProbe {
  readonly #clock: Clock;
  readonly #node: Pick<ClusterApi, "leaderless">;
  readonly #entries = new WeakMap<Members, Entry>();

  constructor(clock: Clock, node: Pick<ClusterApi, "leaderless">) {
    this.#clock = clock;
    this.#node = node;
  }

  /** The addresses of the members that are down. */
  downIn(group: Members): Promise<ReadonlySet<string>> {
    const known = this.#entries.get(group);
    if (known !== undefined && this.#clock.now() < known.staleAtMs) return known.down;
    const entry: Entry = {
      down: this.#probe(group).finally(() => (entry.staleAtMs = this.#clock.now() + CACHE_MS)),
      staleAtMs: Infinity,
    };
    this.#entries.set(group, entry);
    return entry.down;
  }

  async #probe(group: Members): Promise<ReadonlySet<string>> {
    const addresses = group.memberAddresses();
    const down = new Set(addresses);
    const probes = Promise.allSettled(
      addresses.map((address) => group.memberStatus(address).then(() => down.delete(address))),
    );
    await withTimeout(this.#clock, PROBE_TIMEOUT_MS, probes);
    // A node that is cut off finds all other members down, and would otherwise send every client to itself.
    return new Set(this.#node.leaderless && 2 * down.size >= addresses.length ? [] : down);
  }
}
