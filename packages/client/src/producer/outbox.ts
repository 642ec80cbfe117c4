import { checkWritableTopic, LIMITS, OrdoError } from "@ordomq/protocol";
import type { Cluster } from "../cluster/cluster.js";
import { costOf, Ledger } from "./ledger.js";
import { ProducerSession, type SessionOptions } from "./producer-session.js";
import type { Send } from "./send.js";
import { type RouterOptions, TopicRouter } from "./topic-router.js";

export interface OutboxOptions extends Pick<SessionOptions, "group" | "instance" | "relay" | "onCheck"> {
  readonly strictOnly: boolean;
  readonly deadlineMs: number;
  readonly maxBufferedBytes: number;
}

/**
 * Buffers one producer's sends within its memory limit, and owns what carries them: a `TopicRouter` for each topic, and
 * a `ProducerSession` for each broker group.
 */
export class Outbox {
  readonly ledger: Ledger;
  readonly maxBufferedBytes: number;
  readonly #cluster: Cluster;
  readonly #routerOptions: RouterOptions;
  readonly #sessionOptions: SessionOptions;
  readonly #unwatch: (() => void) | null;
  readonly #routers = new Map<string, TopicRouter>();
  readonly #sessions = new Map<string, ProducerSession>();
  #topicsOverflowed = false;

  constructor(cluster: Cluster, { strictOnly, deadlineMs, maxBufferedBytes, ...session }: OutboxOptions) {
    const ledger = new Ledger(cluster.clock, deadlineMs);
    this.ledger = ledger;
    this.maxBufferedBytes = maxBufferedBytes;
    this.#cluster = cluster;
    this.#routerOptions = {
      cluster,
      ledger,
      strictOnly,
      relays: session.relay !== null,
      deadlineMs,
      laneFor: ({ name: topic, layoutId }, { brokerName, queueId }) =>
        this.#sessionWith(brokerName).lane({ topic, layoutId, queueId }),
    };
    this.#sessionOptions = {
      ...session,
      ledger,
      onDetour: (lane, sends, refusal): void => this.#router(lane.name.topic).takeBack(lane, sends, refusal),
      onStaleLayout: (lane): void => this.#routers.get(lane.name.topic)?.onStaleLayout(lane),
      onDownChanged: (): void => this.#routers.forEach((router) => router.reroute()),
      isRouted: (topic): boolean => this.#routers.has(topic),
    };
    this.#unwatch =
      session.onCheck && cluster.directory.watch((groups) => groups.forEach(({ name }) => this.#sessionWith(name)));
  }

  /** True once the producer has had too many busy topics at once. It then accepts no new topic. */
  get worn(): boolean {
    return this.#topicsOverflowed;
  }

  findRouter(topic: string): TopicRouter | undefined {
    return this.#routers.get(topic);
  }

  routerOf(topic: string): TopicRouter {
    const router = this.#routers.get(topic);
    if (router !== undefined) return router;
    checkWritableTopic(topic);
    if (this.#routers.size >= LIMITS.producerTopics && !this.#topicsOverflowed) {
      this.#forgetIdleTopics();
      // A topic without a router has no key table in which to block the key. So that no later send overtakes this one,
      // every later send to a new topic is refused too.
      this.#topicsOverflowed = this.#routers.size >= LIMITS.producerTopics;
    }
    if (this.#topicsOverflowed)
      throw new OrdoError(
        "LIMIT_EXCEEDED",
        `this producer has had unfinished sends or blocked keys on ${LIMITS.producerTopics} topics at once, and takes no other topic; make a new one`,
      );
    return this.#router(topic);
  }

  /** Accepts a send and starts its deadline. Throws `BUFFER_FULL` if there is no room for it. */
  post(router: TopicRouter, draft: Omit<Send, "deadlineAtMs" | "holder">): void {
    if (this.ledger.bytes + costOf(draft.records) > this.maxBufferedBytes) {
      const problem = `unacknowledged sends would take over ${this.maxBufferedBytes} bytes`;
      const remedy = this.#routerOptions.relays ? "" : " (maxBufferedBytes); await producer.ready() between sends";
      throw new OrdoError("BUFFER_FULL", problem + remedy);
    }
    const deadlineAtMs = this.#cluster.clock.now() + this.#routerOptions.deadlineMs;
    const send: Send = Object.assign(draft, { deadlineAtMs, holder: router });
    this.ledger.add(send);
    router.route(send);
  }

  announceTopics(): void {
    for (const session of this.#sessions.values()) session.announceTopics();
  }

  /**
   * Resolves once every send has been reported and the sessions are closed. No send may be appended after this call.
   */
  async close(): Promise<void> {
    this.#unwatch?.();
    await this.ledger.changes.until(() => this.ledger.firstUnreported === Infinity);
    this.ledger.close();
    this.ledger.changes.announce();
    await Promise.all([...this.#sessions.values()].map((session) => session.close()));
  }

  #router(topic: string): TopicRouter {
    const router = this.#routers.get(topic) ?? new TopicRouter(topic, this.#routerOptions);
    this.#routers.set(topic, router);
    return router;
  }

  #forgetIdleTopics(): void {
    for (const [name, { idle }] of this.#routers) {
      if (!idle) continue;
      this.#routers.delete(name);
      this.#cluster.topics.forget(name);
    }
    for (const session of this.#sessions.values()) session.forgetLanes();
  }

  #sessionWith(brokerName: string): ProducerSession {
    const session =
      this.#sessions.get(brokerName) ??
      new ProducerSession(this.#cluster, this.#cluster.directory.group(brokerName), this.#sessionOptions);
    this.#sessions.set(brokerName, session);
    return session;
  }
}
