/**
 * Picks the queue for each forwarded send to one topic. While the topic's queue map is unknown, or a leader has refused
 * it, the router keeps the sends in call order and looks the topic up.
 */
import {
  OrdoError,
  type QueueAddress,
  queuesOf,
  slotOfKey,
  type TargetQueue,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { type Cluster, retryDelayMs } from "@ordomq/routing";
import { type PendingSend, refuseAll, type SendOwner } from "./pending-send.js";
import type { QueueSender, RouteListener } from "./queue-sender.js";

/**
 * The timeout of the first look-up; each retry gets a longer one. It is short, so that a send that reaches its deadline
 * can report why the look-up failed.
 */
const LOOK_UP_MS = 1250;
const POLL_MS = 50;
/** How often the name servers are asked about the topic while sends go on. */
const REFRESH_EVERY_MS = 10_000;
/** Refusals that are less than this far apart count as one disagreement between the broker groups. */
const REFUSALS_APART_MS = 5000;

export type Dispatch = (brokerName: string, queue: TargetQueue, send: PendingSend) => void;

export class TopicRouter implements SendOwner, RouteListener {
  problem: string;
  readonly #name: string;
  readonly #routing: Cluster;
  readonly #dispatch: Dispatch;
  /** In call order. Empty while there is a route. */
  #waiting = new Set<PendingSend>();
  /** The unsettled sends that are with the senders of their queues. */
  readonly #dispatched = new Set<PendingSend>();
  #route: { readonly topic: Topic; readonly queues: readonly QueueAddress[] } | null = null;
  #lastQueueMapId = "";
  /** The broker group that refused the last route. The next look-up asks its leader. */
  #refusedBy: string | null = null;
  readonly #refusals = { firstAtMs: 0, lastAtMs: -Infinity };
  #refreshAtMs = 0;
  #refreshing = false;
  #lookingUp = false;

  constructor(name: string, routing: Cluster, dispatch: Dispatch) {
    this.problem = `the route of topic ${name} is still being looked up`;
    this.#name = name;
    this.#routing = routing;
    this.#dispatch = dispatch;
  }

  get idle(): boolean {
    return this.#dispatched.size === 0 && !this.#lookingUp && !this.#refreshing;
  }

  /**
   * A send without an order key goes to the queue of its first id, so that a retry reaches the same queue and is
   * deduplicated there. A queue that the client has chosen may be newer than the route, so its leader judges it.
   */
  route(send: PendingSend): void {
    if (this.#route === null) {
      send.owner = this;
      this.#waiting.add(send);
      return void this.#lookUp();
    }
    const { topic, queues } = this.#route;
    const { orderKey, messageIds } = send.request;
    const queue = send.request.queue ?? queues[slotOfKey(orderKey ?? messageIds[0] ?? "", queues.length)];
    if (queue === undefined) return send.fail(new OrdoError("INTERNAL", "a topic has no queues"), "refused");
    this.#dispatched.add(send);
    this.#dispatch(queue.brokerName, { topic: topic.name, queueMapId: topic.queueMapId, queueId: queue.queueId }, send);
    const { clock, topics } = this.#routing;
    if (clock.now() >= this.#refreshAtMs) void this.#refresh(() => topics.refresh(this.#name));
  }

  withdraw(send: PendingSend): boolean {
    return this.#waiting.delete(send);
  }

  onSettled(send: PendingSend): void {
    this.#dispatched.delete(send);
  }

  onQueueRefused({ queue, brokerName }: QueueSender, sends: readonly PendingSend[], refusal: OrdoError): void {
    if (this.#route === null || this.#route.topic.queueMapId === queue.queueMapId) {
      this.#route = null;
      this.#refusedBy = brokerName;
      this.problem = refusal.message;
    }
    this.#routeAgain(sends);
  }

  onStaleQueueMap({ queue, brokerName }: QueueSender): void {
    if (this.#route?.topic.queueMapId !== queue.queueMapId) return;
    const { topics, directory, clock } = this.#routing;
    void this.#refresh(() => topics.findAt(directory.group(brokerName), this.#name, clock.now() + LOOK_UP_MS));
  }

  /** Routes the waiting sends, together with those that have come back from their queues, in call order. */
  #routeAgain(returned: readonly PendingSend[]): void {
    const sends = [...returned, ...this.#waiting].toSorted((a, b) => a.serial - b.serial);
    for (const send of returned) this.#dispatched.delete(send);
    this.#waiting = new Set();
    for (const send of sends) this.route(send);
  }

  /** Takes back the sends that have not gone out, since their broker group may be down and not be needed any more. */
  #recall(): void {
    this.#routeAgain([...this.#dispatched].filter((send) => send.owner.withdraw(send)));
  }

  /** Drops the route if the topic has a newer queue map. The route stays in use meanwhile, and if the request fails. */
  async #refresh(request: () => Promise<Topic | null | undefined>): Promise<void> {
    if (this.#refreshing) return;
    this.#refreshing = true;
    this.#refreshAtMs = this.#routing.clock.now() + REFRESH_EVERY_MS;
    const found = await request().catch(() => null);
    this.#refreshing = false;
    const used = this.#route?.topic;
    if (!found || !used || found.revision <= used.revision || found.queueMapId === used.queueMapId) return;
    this.#route = null;
    this.#recall();
  }

  async #lookUp(): Promise<void> {
    if (this.#lookingUp) return;
    this.#lookingUp = true;
    for (let attempt = 1; this.#waiting.size > 0; attempt++) {
      try {
        await this.#adopt(await this.#find(LOOK_UP_MS * attempt));
      } catch (cause) {
        const error = toOrdoError(cause);
        if (error.code === "DEADLINE_EXCEEDED") this.problem = error.message;
        else refuseAll(this.#waiting, error);
      }
    }
    this.#lookingUp = false;
  }

  /** Creates no topic on demand. */
  async #find(timeoutMs: number): Promise<Topic> {
    const { topics, directory, lifetime, clock } = this.#routing;
    const refusedBy = this.#refusedBy;
    if (refusedBy === null) return topics.cached(this.#name) ?? topics.require(this.#name, clock.now() + timeoutMs);
    this.#refusedBy = null;
    if (clock.now() > this.#refusals.lastAtMs + REFUSALS_APART_MS) this.#refusals.firstAtMs = clock.now();
    this.#refusals.lastAtMs = clock.now();
    // Each refusal adds a fence entry to the log, so broker groups that keep disagreeing are tried less and less often.
    await lifetime.sleep(Math.max(POLL_MS, retryDelayMs(clock.now() - this.#refusals.firstAtMs)));
    for (; ; await lifetime.sleep(POLL_MS)) {
      const topic = await topics.findAt(directory.group(refusedBy), this.#name, clock.now() + timeoutMs);
      if (topic === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${this.#name} does not exist`);
      if (!topic.paused || this.#waiting.size === 0) return topic;
    }
  }

  async #adopt(topic: Topic): Promise<void> {
    if (topic.queueMapId !== this.#lastQueueMapId) {
      this.#recall();
      // A new queue map can move a key, and gives a chosen queue a new sender. Their sends in flight must settle or
      // come back first, or later sends could overtake them.
      const isOrdered = ({ request }: PendingSend): boolean => topic.order === "strict" || request.queue !== undefined;
      while ([...this.#dispatched].some(isOrdered)) await this.#routing.lifetime.sleep(POLL_MS);
    }
    this.#lastQueueMapId = topic.queueMapId;
    this.#route = { topic, queues: queuesOf(topic) };
    this.#routeAgain([]);
  }
}
