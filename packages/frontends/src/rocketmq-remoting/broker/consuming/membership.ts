import { messageOf } from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { RemotingContext } from "../context.js";
import { CallOrder } from "./call-order.js";
import { HOLD_MS } from "./deadlines.js";
import type { ConsumerData } from "./heartbeat-body.js";
import { retryGroupOf } from "./names.js";
import { refOf, type Session } from "./sessions.js";

/** A client that has reconnected sends its next heartbeat within 30 s. */
const RECONNECT_GRACE_MS = 35_000;

/** Tells the leader which of this node's clients join and leave consumer groups. */
export class Membership {
  readonly #context: RemotingContext;
  readonly #order = new CallOrder();
  readonly #timers = new Set<Timer>();
  #closed = false;

  constructor(context: RemotingContext) {
    this.#context = context;
  }

  /** Resolves with the reasons for which the member cannot pull some of its topics. */
  async join(session: Session, { group, subscriptions, ...consumer }: ConsumerData): Promise<string[]> {
    const { clock, cluster } = this.#context;
    const { language, version, connection } = session.client;
    const { clientId, connectionId } = refOf(this.#context, session.client);
    const member = {
      ...consumer,
      clientId,
      subscriptions: subscriptions.filter(({ topic }) => retryGroupOf(topic) === null),
      language: language.slice(0, 20),
      version: Math.max(0, version),
      address: connection.peer,
    };
    session.joined.set(group, clientId);
    const [request, deadlineAtMs] = [{ group, member, connectionId }, clock.now() + HOLD_MS];
    const heartbeat = this.#order.run([`${group} ${clientId}`], () =>
      cluster.ownBrokerGroup.heartbeat(request, deadlineAtMs),
    );
    return (await heartbeat).problems;
  }

  /** With a connection's id, the client stays a member if it has sent heartbeats on another connection. */
  async leave(group: string, clientId: string, closedConnectionId?: string): Promise<void> {
    const { clock, cluster } = this.#context;
    const deadlineAtMs = clock.now() + HOLD_MS;
    await this.#order.run([`${group} ${clientId}`], () =>
      cluster.ownBrokerGroup.leave({ group, clientId, closedConnectionId }, deadlineAtMs),
    );
  }

  /** The connection no longer stands for the member. If the leader cannot be told, the member expires there. */
  detach({ joined, client }: Session, group: string): void {
    const clientId = joined.get(group);
    if (clientId === undefined || this.#closed) return;
    joined.delete(group);
    this.leave(group, clientId, client.connectionId).catch((error: unknown) =>
      this.#context.log.debug({ group, problem: messageOf(error) }, "a consumer's departure was not recorded"),
    );
  }

  /** A client that `mayReconnect` keeps its queues until it has had the time to send a heartbeat elsewhere. */
  onDisconnect(session: Session, mayReconnect: boolean): void {
    if (this.#closed || session.joined.size === 0) return;
    const timer = this.#context.clock.after(mayReconnect ? RECONNECT_GRACE_MS : 0, () => {
      this.#timers.delete(timer);
      for (const group of session.joined.keys()) this.detach(session, group);
    });
    this.#timers.add(timer);
  }

  /** The clients of a node that stops go on through another, so they stay members. */
  close(): void {
    this.#closed = true;
    for (const timer of this.#timers) timer.cancel();
  }
}
