import { setTimeout as sleep } from "node:timers/promises";
import type { BrokerGroup } from "@ordomq/routing";
import { systemClock } from "@ordomq/runtime";
import type { HostNode } from "./host.js";

const CACHE_MS = 1000;
/** A client waits 3 s for its route, so the probe must end well before that. */
const PROBE_TIMEOUT_MS = 1000;

type Members = Pick<BrokerGroup, "addresses" | "statusOf">;

interface Entry {
  readonly down: Promise<ReadonlySet<string>>;
  /** Infinite while the members are being probed. */
  staleAtMs: number;
}

/** Finds the members of a broker group that do not answer, for the clients that cannot fail over by themselves. */
export class MemberProbe {
  readonly #node: Pick<HostNode, "leaderless">;
  readonly #entries = new WeakMap<Members, Entry>();

  constructor(node: Pick<HostNode, "leaderless">) {
    this.#node = node;
  }

  /** The addresses of the members that are down. */
  downIn(group: Members): Promise<ReadonlySet<string>> {
    const known = this.#entries.get(group);
    if (known !== undefined && systemClock.now() < known.staleAtMs) return known.down;
    const entry: Entry = {
      down: this.#probe(group).finally(() => (entry.staleAtMs = systemClock.now() + CACHE_MS)),
      staleAtMs: Infinity,
    };
    this.#entries.set(group, entry);
    return entry.down;
  }

  async #probe(group: Members): Promise<ReadonlySet<string>> {
    const { addresses } = group;
    const down = new Set(addresses);
    const probes = Promise.allSettled(
      addresses.map((address) => group.statusOf(address).then(() => down.delete(address))),
    );
    await Promise.race([probes, sleep(PROBE_TIMEOUT_MS, null, { ref: false })]);
    // A node that is cut off finds all others down, and would otherwise send every client to itself.
    return new Set(this.#node.leaderless && 2 * down.size >= addresses.length ? [] : down);
  }
}
