import type { ClientRef, CommitClientOffset } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientQueue } from "../../state/client-queue.js";
import type { ClientView } from "../../state/client-view.js";
import type { Fences } from "./fences.js";

/** Nearly every pull brings a commit, and nobody waits for those. So they gather this long, and share an entry. */
const GATHER_MS = 100;
/** The work of proposing and applying one commit, in the scheduler's units. */
const WORK = 10;

/** Whether another client than the caller is known to hold the queue's lock. */
export function isLockedByOther({ client: { lockHolder } }: ClientView, caller: ClientRef): boolean {
  return lockHolder !== "" && caller.clientId !== "" && caller.clientId !== lockHolder;
}

/** Decides which commits of clients count, and logs those that change something. */
export class Commits {
  readonly #leader: LeaderContext;
  readonly #fences: Fences;
  readonly #gathered = new Map<ClientQueue, CommitClientOffset>();
  /** The last commit of each queue that is gathered or proposed, and not yet applied. */
  readonly #unapplied = new Map<ClientQueue, CommitClientOffset>();
  #isScheduled = false;

  constructor(leader: LeaderContext, fences: Fences) {
    this.#leader = leader;
    this.#fences = fences;
  }

  /** Returns false if the commit is stale. Otherwise the log will have it soon, or already says as much. */
  add(view: ClientView, caller: ClientRef, offset: number): boolean {
    const { ref, client } = view;
    if (offset > view.end || isLockedByOther(view, caller)) return false;
    if (!this.#fences.admitsCommit(view, caller.connectionId, offset)) return false;
    const last = this.#unapplied.get(client);
    const expected = last?.queue?.epoch === ref.epoch ? last.offset : view.offset;
    // A push consumer never seeks, so its lower offset is a late one, or that of a queue's earlier consumer.
    const mayLower = (): boolean =>
      view.queue !== undefined &&
      !this.#leader.leadership.state.clientGroups.hasClustering(ref.group, ({ push }) => push);
    const lowers = Math.max(offset, view.start) < expected && mayLower();
    if (offset <= expected && !lowers && !client.unplaced) return true;
    const command = { queue: ref, offset, mayLower: lowers || this.#gathered.get(client)?.mayLower === true };
    this.#gathered.set(client, command);
    this.#unapplied.set(client, command);
    if (!this.#isScheduled) this.#leader.context.clock.after(GATHER_MS, () => this.#proposeAll());
    this.#isScheduled = true;
    return true;
  }

  /** Resolves once the queue's commits so far are applied. */
  async flush({ client }: ClientView): Promise<void> {
    if (!this.#unapplied.has(client)) return;
    this.#propose(client);
    await this.#leader.leadership.proposalsApplied();
  }

  #proposeAll(): void {
    this.#isScheduled = false;
    this.#leader.scheduler.forEach("consume", this, [...this.#gathered.keys()].values(), (client) => {
      this.#propose(client);
      return WORK;
    });
  }

  #propose(client: ClientQueue): void {
    const value = this.#gathered.get(client);
    if (value === undefined) return;
    this.#gathered.delete(client);
    this.#leader.leadership.propose({ $case: "commitClientOffset", value }, () => {
      if (this.#unapplied.get(client) === value) this.#unapplied.delete(client);
    });
  }
}
