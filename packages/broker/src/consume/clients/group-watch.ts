import { type GroupReset, OrdoError, type WatchGroupsReply, type WatchGroupsRequest } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { RecentChanges } from "../../state/recent-changes.js";
import { Wakeups } from "./wakeups.js";

export const MAX_WAIT_MS = 30_000;
const MAX_WATCHES = 1000;
/** A reply ends after this many changes, because a reset can name thousands of queues. */
const MAX_CHANGES = 256;
const ANY = "changes";

/** Tells the nodes which consumer groups have other members or have been reset, so that they can tell their clients. */
export class GroupWatch {
  readonly #leader: LeaderContext;
  readonly #wakeups: Wakeups;
  /** A string names a consumer group whose members have changed. */
  readonly #changes = new RecentChanges<string | GroupReset>();
  #watches = 0;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.#wakeups = new Wakeups(leader);
  }

  record(change: string | GroupReset): void {
    this.#changes.record(change);
    this.#wakeups.wake(ANY);
  }

  async watch({ after, waitMs }: Omit<WatchGroupsRequest, "header">): Promise<WatchGroupsReply> {
    const { term } = this.#leader.leadership;
    if (after?.term === term && after.count === this.#changes.count && waitMs > 0) await this.#wait(waitMs);
    const known = after?.term === term && after.count <= this.#changes.count;
    const changes = known ? this.#changes.after(after.count)?.slice(0, MAX_CHANGES) : undefined;
    const count = changes === undefined ? this.#changes.count : (after?.count ?? 0) + changes.length;
    return {
      cursor: { term, count },
      groups: [...new Set(changes?.filter((change) => typeof change === "string"))],
      resets: changes?.filter((change) => typeof change !== "string") ?? [],
      incomplete: changes === undefined,
    };
  }

  async #wait(waitMs: number): Promise<void> {
    if (this.#watches >= MAX_WATCHES)
      throw new OrdoError("LIMIT_EXCEEDED", `${MAX_WATCHES} calls are watching the consumer groups already`);
    const waiter = this.#wakeups.open([ANY]);
    this.#watches++;
    await waiter.wait(Math.min(waitMs, MAX_WAIT_MS)).finally(() => {
      this.#watches--;
      waiter.close();
    });
  }
}
