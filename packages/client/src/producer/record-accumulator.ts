import { checkWritableTopic, LIMITS, OrdoError } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { bufferedBytesOf, PendingSends } from "./pending-sends.js";
import { ProducerSession, type SessionOptions } from "./producer-session.js";
import { Send, type SendRequest } from "./send.js";
import { type RouterOptions, TopicRouter } from "./topic-router.js";

export interface AccumulatorOptions extends Pick<SessionOptions, "group" | "instance" | "onCheck"> {
  readonly strictOnly: boolean;
  readonly deadlineMs: number;
  readonly maxBufferedBytes: number;
}

/**
 * Buffers one producer's sends within its memory limit, and owns the objects that deliver them: a `TopicRouter` for
 * each topic, and a `ProducerSession` for each broker group.
 */
export class RecordAccumulator {
  readonly pendingSends: PendingSends;
  readonly maxBufferedBytes: number;
  readonly #cluster: Cluster;
  readonly #routerOptions: RouterOptions;
  readonly #sessionOptions: SessionOptions;
  readonly #unwatch: (() => void) | null;
  readonly #routers = new Map<string, TopicRouter>();
  readonly #sessions = new Map<string, ProducerSession>();
  /** True once the producer has had too many busy topics at once. It then accepts no new topic. */
  #topicsOverflowed = false;

  constructor(cluster: Cluster, { strictOnly, deadlineMs, maxBufferedBytes, ...session }: AccumulatorOptions) {
    const pendingSends = new PendingSends(cluster.clock, deadlineMs);
    this.pendingSends = pendingSends;
    this.maxBufferedBytes = maxBufferedBytes;
    this.#cluster = cluster;
    this.#routerOptions = {
      cluster,
      pendingSends,
      strictOnly,
      deadlineMs,
      senderFor: ({ name: topic, queueMapId }, { brokerName, queueId }) =>
        this.#sessionWith(brokerName).senderOf({ topic, queueMapId, queueId }),
    };
    this.#sessionOptions = {
      ...session,
      pendingSends,
      onReroute: (sender, sends, refusal): void => this.#router(sender.queue.topic).reclaim(sender, sends, refusal),
      onStaleQueueMap: (sender): void => this.#routers.get(sender.queue.topic)?.onStaleQueueMap(sender),
      onDownChanged: (): void => this.#routers.forEach((router) => router.onDownChanged()),
      isRouted: (topic): boolean => this.#routers.has(topic),
    };
    this.#unwatch =
      session.onCheck && cluster.directory.onGroups((groups) => groups.forEach(({ name }) => this.#sessionWith(name)));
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
        `this producer has had unfinished sends or blocked keys on ${LIMITS.producerTopics} topics at once, and accepts no further topic; create a new producer`,
      );
    return this.#router(topic);
  }

  /** Accepts a send and starts its deadline. Throws `BUFFER_FULL` if there is no room for it. */
  append(router: TopicRouter, request: SendRequest, serial: number, key: Send["key"]): void {
    if (this.pendingSends.bytes + bufferedBytesOf(request.records) > this.maxBufferedBytes) {
      const problem = `unacknowledged sends would take over ${this.maxBufferedBytes} bytes`;
      throw new OrdoError("BUFFER_FULL", `${problem} (maxBufferedBytes); await producer.ready() between sends`);
    }
    const nowMs = this.#cluster.clock.now();
    const send = new Send(request, serial, key, nowMs + this.#routerOptions.deadlineMs, router);
    this.pendingSends.add(send);
    router.route(send, nowMs);
  }

  /**
   * Resolves once every send has been reported and the sessions are closed. No send may be appended after this call.
   */
  async close(): Promise<void> {
    this.#unwatch?.();
    await this.pendingSends.changed.until(() => this.pendingSends.firstUnreported === Infinity);
    this.pendingSends.close();
    this.pendingSends.changed.notifyAll();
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
      this.#cluster.topics.invalidate(name);
    }
    for (const session of this.#sessions.values()) session.deleteUnusedSenders();
  }

  #sessionWith(brokerName: string): ProducerSession {
    const session =
      this.#sessions.get(brokerName) ??
      new ProducerSession(this.#cluster, this.#cluster.directory.group(brokerName), this.#sessionOptions);
    this.#sessions.set(brokerName, session);
    return session;
  }
}
