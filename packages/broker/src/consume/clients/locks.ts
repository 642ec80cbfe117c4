import type { ChangeLock, LockRequest, TopicQueue } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientQueue } from "../../state/client-queue.js";
import { type ClientView, RETRY_QUEUE, viewOf } from "../../state/client-view.js";

type Request = Omit<LockRequest, "header">;
type Holder = Omit<ChangeLock, "queue">;
/** Gives a queue's next holder, or null to leave it. */
type Decide = (view: ClientView) => Holder | null;

const NOBODY: Holder = { holder: "", connectionId: "" };

/**
 * Gives each queue of an orderly consumer group to one client at a time. Changes of the holder or of its connection are
 * logged. Renewals stay in memory, so a new leader gives every holder a whole lease. A client trusts its lock even while
 * it is disconnected, so only an unlock or the end of the lease releases one.
 */
export class Locks {
  readonly #leader: LeaderContext;
  readonly #beganAtMs: number;
  readonly #renewedAtMs = new WeakMap<ClientQueue, number>();
  /** The queues with a change of holder that is proposed and not applied. Calls about them wait for it. */
  readonly #changing = new WeakSet<ClientQueue>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.#beganAtMs = leader.context.clock.now();
  }

  /** The caller must have passed the read barrier, or a deposed leader would renew a lock that another has given away. */
  async lock(request: Request): Promise<TopicQueue[]> {
    const { clientId, connectionId = "" } = request;
    await this.#whenSettled(request, (view) => {
      const { lockHolder, lockConnection } = view.client;
      if (lockHolder !== clientId && lockHolder !== "" && !this.#hasRunOut(view)) return null;
      if (lockHolder !== clientId || lockConnection !== connectionId) return { holder: clientId, connectionId };
      this.#renewedAtMs.set(view.client, this.#leader.context.clock.now());
      return null;
    });
    const held = this.#viewsOf(request).filter(({ client }) => client.lockHolder === clientId);
    return held.map(({ ref: { topic, queueId } }) => ({ topic, queueId }));
  }

  /** A node that was cut off can pass on an unlock after its client has moved, and has locked the queue again. */
  unlock(request: Request): Promise<void> {
    const { clientId, connectionId } = request;
    return this.#whenSettled(request, ({ client: { lockHolder, lockConnection } }) =>
      lockHolder === clientId && (lockConnection === "" || lockConnection === connectionId) ? NOBODY : null,
    );
  }

  /** Releases the consumer group's locks that have run out. */
  async expire(group: string): Promise<void> {
    const { subscriptions } = this.#leader.leadership.state;
    const locked = subscriptions
      .ofGroup(group)
      .flatMap(({ topic, queues }) =>
        queues.flatMap(({ client }, queueId) => (client?.lockHolder ? { topic, queueId } : [])),
      );
    const views = this.#viewsOf({ group, queues: [...locked, { topic: RETRY_QUEUE, queueId: 0 }] });
    await this.#change(views, (view) => (view.client.lockHolder !== "" && this.#hasRunOut(view) ? NOBODY : null));
  }

  async #whenSettled(request: Request, holderOf: Decide): Promise<void> {
    for (;;) {
      const views = this.#viewsOf(request);
      if (!views.some(({ client }) => this.#changing.has(client))) return this.#change(views, holderOf);
      await this.#leader.leadership.proposalsApplied();
    }
  }

  async #change(views: readonly ClientView[], holderOf: Decide): Promise<void> {
    const { leadership, context } = this.#leader;
    const changes = views.flatMap((view) => {
      const { ref, client } = view;
      const holder = this.#changing.has(client) ? null : holderOf(view);
      if (holder === null) return [];
      this.#changing.add(client);
      return leadership.commitThen({ $case: "changeLock", value: { queue: ref, ...holder } }, () => {
        this.#changing.delete(client);
        this.#renewedAtMs.set(client, context.clock.now());
      });
    });
    await Promise.all(changes);
  }

  #hasRunOut({ client }: ClientView): boolean {
    const { clock, config } = this.#leader.context;
    return clock.now() - (this.#renewedAtMs.get(client) ?? this.#beganAtMs) >= config.lockLeaseMs;
  }

  #viewsOf({ group, queues }: Pick<Request, "group" | "queues">): ClientView[] {
    return queues.flatMap((queue) => viewOf(this.#leader.leadership.state, { group, ...queue }) ?? []);
  }
}
