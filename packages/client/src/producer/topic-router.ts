/** Looks up a topic's route for a producer, and passes each send to the sender of its queue. */
import { OrdoError, toOrdoError, type Topic } from "@ordomq/protocol";
import { type Cluster, retryDelayMs } from "@ordomq/routing";
import { KeyTable, type OrderKey, type PinnedSender } from "./key-table.js";
import type { PendingSends } from "./pending-sends.js";
import { QueueSelector, type SenderLookup } from "./queue-selector.js";
import type { QueueSender } from "./queue-sender.js";
import type { Send, SendHolder } from "./send.js";

/**
 * The timeout of a first route look-up. It is short, and the look-up is then repeated, so that a send that reaches its
 * deadline can say why the look-up failed.
 */
const LOOKUP_TIMEOUT_MS = 5000;
/** The least wait before asking a broker group that has rejected the route for a new one. */
const MIN_RETRY_DELAY_MS = 50;
/**
 * How often the name servers are asked while sends go on, and how long a broker group that refuses sends is avoided.
 */
const REFRESH_EVERY_MS = 10_000;

export interface RouterOptions {
  readonly cluster: Cluster;
  readonly pendingSends: PendingSends;
  readonly strictOnly: boolean;
  readonly deadlineMs: number;
  readonly senderFor: SenderLookup;
}

/**
 * Routes one producer's sends to one topic. It looks up the topic's queue map and keeps it fresh, buffers sends in call
 * order while it has no queue map, and passes each send to the `QueueSender` of its queue.
 */
export class TopicRouter implements SendHolder {
  readonly keys: KeyTable<Send>;
  problem: string;
  readonly #name: string;
  readonly #options: RouterOptions;
  /** The sends that wait for a route, in call order. It is empty while there is one. */
  #waiting = new Set<Send>();
  #selector: QueueSelector | null = null;
  /** The broker group that rejected the last route. The next route is fetched from it. */
  #rejectedBy: string | null = null;
  readonly #rejections = { sinceMs: 0, lastAtMs: -Infinity };
  /** The broker groups that have refused sends since the last periodic refresh. */
  readonly #refusing = new Set<string>();
  #refreshAtMs = 0;
  #refreshing = false;
  #lookingUp = false;

  constructor(name: string, options: RouterOptions) {
    this.keys = new KeyTable(name);
    this.problem = `the route of topic ${name} is still being looked up`;
    this.#name = name;
    this.#options = options;
  }

  /** True when forgetting this router would lose nothing. */
  get idle(): boolean {
    const sending = this.#lookingUp || this.#refreshing || this.#selector?.senders.some(({ idle }) => !idle) === true;
    return !sending && this.keys.empty;
  }

  /**
   * Returns the key for a new send, or throws if the key is blocked. The route is looked up even then, since the block
   * is cleared if the topic turns out not to be strict.
   */
  admit(orderKey: string, dedupKeys?: readonly string[]): OrderKey<Send> {
    this.ensureRoute();
    return this.keys.admit(orderKey, dedupKeys);
  }

  ensureRoute(): void {
    if (this.#selector === null && !this.#lookingUp) void this.#lookUp();
  }

  route(send: Send, nowMs: number = this.#options.cluster.clock.now()): void {
    if (this.#selector === null) {
      this.#waiting.add(send);
      return this.ensureRoute();
    }
    if (nowMs >= this.#refreshAtMs) this.#refreshPeriodically();
    let sender: PinnedSender<Send>;
    try {
      sender = this.#selector.select(send);
    } catch (error) {
      return void this.#options.pendingSends.onNotStored(send, toOrdoError(error));
    }
    sender.enqueue(send);
  }

  /** Call when a broker group has gone down or come back. One that is down may have left the topic meanwhile. */
  onDownChanged(): void {
    this.#reroute();
    if (this.#selector?.senders.some(({ down, idle }) => down && !idle) === true)
      void this.#refresh(() => this.#options.cluster.topics.refresh(this.#name));
  }

  /** Moves the sends that wait for a broker group that is down, if they may go to any queue. */
  #reroute(): void {
    const selector = this.#selector;
    if (selector === null) return;
    selector.avoid([...this.#refusing, ...this.#options.cluster.topics.avoidedGroups(this.#name)]);
    if (selector.senders.every(({ down }) => down)) return;
    const sends = selector.senders.flatMap((sender) =>
      sender.down ? sender.waiting.filter((send) => selector.isMovable(send)) : [],
    );
    for (const send of sends.toSorted(bySerial)) if (send.holder.withdraw(send)) this.route(send);
  }

  /**
   * Takes back the sends that a queue has refused. The sender has no other send left, so their keys are free to move to
   * another queue.
   */
  reclaim(sender: QueueSender, sends: readonly Send[], refusal: OrdoError): void {
    const selector = this.#selector;
    this.#addWaiting(sender, sends);
    if (
      selector?.topic.queueMapId === sender.queue.queueMapId &&
      (refusal.code === "NOT_WRITABLE" || refusal.code === "DISK_FULL")
    ) {
      this.#refusing.add(sender.brokerName);
      this.#reroute();
      const stuck = sends.filter((send) => !selector.isMovable(send) || !selector.hasAvailableQueue);
      for (const send of stuck) if (this.withdraw(send)) this.#options.pendingSends.onNotStored(send, refusal);
    } else if (selector === null || selector.topic.queueMapId === sender.queue.queueMapId) {
      this.#selector = null;
      this.#rejectedBy = sender.brokerName;
      this.problem = refusal.message;
      return this.ensureRoute();
    }
    this.#routeWaiting();
  }

  onStaleQueueMap({ queue, brokerName }: QueueSender): void {
    if (this.#selector?.topic.queueMapId !== queue.queueMapId) return;
    const { topics, directory, clock } = this.#options.cluster;
    void this.#refresh(() => topics.findAt(directory.group(brokerName), this.#name, clock.now() + LOOKUP_TIMEOUT_MS));
  }

  withdraw(send: Send): boolean {
    return this.#waiting.delete(send);
  }

  /** Every send that waits here can be withdrawn, so none ever needs a fence. */
  requestFence(): void {}

  #addWaiting(sender: QueueSender, sends: readonly Send[]): void {
    for (const send of sends) {
      send.holder = this;
      if (send.key?.sender === sender) send.key.sender = null;
    }
    if (sends.length > 0) this.#waiting = new Set([...sends, ...this.#waiting].toSorted(bySerial));
  }

  #routeWaiting(): void {
    for (const send of this.#waiting) if (this.withdraw(send)) this.route(send);
  }

  #refreshPeriodically(): void {
    const { topics, clock } = this.#options.cluster;
    this.#refreshAtMs = clock.now() + REFRESH_EVERY_MS;
    this.#refusing.clear();
    this.#selector?.avoid(topics.avoidedGroups(this.#name));
    void this.#refresh(() => topics.refresh(this.#name));
  }

  /** Fetches the topic again. The current route stays in use meanwhile, and if the fetch fails. */
  async #refresh(fetchTopic: () => Promise<Topic | null | undefined>): Promise<void> {
    if (this.#refreshing) return;
    this.#refreshing = true;
    const topic = await fetchTopic().catch(() => null);
    const selector = this.#selector;
    this.#refreshing = false;
    if (!topic || selector === null) return;
    if (topic.revision <= selector.topic.revision || topic.queueMapId === selector.topic.queueMapId)
      return this.#reroute();
    this.#selector = null;
    for (const sender of selector.senders) this.#addWaiting(sender, sender.takeWaiting());
    this.ensureRoute();
  }

  async #lookUp(): Promise<void> {
    const { cluster, pendingSends, deadlineMs } = this.#options;
    const shouldCreate = (): boolean => this.#waiting.size > 0;
    this.#lookingUp = true;
    for (let attempt = 1; attempt === 1 || this.#waiting.size > 0; attempt++) {
      try {
        const deadlineAtMs = cluster.clock.now() + Math.min(LOOKUP_TIMEOUT_MS, deadlineMs / 2) * attempt;
        const topic = await this.#find(deadlineAtMs, shouldCreate);
        if (topic?.order === "strict" && !this.keys.strict) await this.#becomeStrict();
        if (topic !== null) this.#useTopic(topic);
      } catch (cause) {
        const error = toOrdoError(cause);
        if (error.code === "DEADLINE_EXCEEDED") this.problem = error.message;
        else for (const send of this.#waiting) if (this.withdraw(send)) pendingSends.onNotStored(send, error);
      }
    }
    this.#lookingUp = false;
    pendingSends.changed.notifyAll();
  }

  async #find(deadlineAtMs: number, shouldCreate: () => boolean): Promise<Topic | null> {
    const { topics, directory, lifetime, clock } = this.#options.cluster;
    const rejectedBy = this.#rejectedBy;
    if (rejectedBy === null) {
      const cached = topics.cached(this.#name);
      if (cached === undefined) this.#refreshAtMs = clock.now() + REFRESH_EVERY_MS;
      return cached ?? topics.find(this.#name, deadlineAtMs, shouldCreate);
    }
    this.#rejectedBy = null;
    if (clock.now() > this.#rejections.lastAtMs + LOOKUP_TIMEOUT_MS) this.#rejections.sinceMs = clock.now();
    this.#rejections.lastAtMs = clock.now();
    // Each round of refusals writes a fence to the log, so retries back off while broker groups keep disagreeing.
    for (let delayMs = retryDelayMs(clock.now() - this.#rejections.sinceMs); ; delayMs = 0) {
      await lifetime.sleep(Math.max(MIN_RETRY_DELAY_MS, delayMs));
      const topic = await topics.findAt(
        directory.group(rejectedBy),
        this.#name,
        clock.now() + LOOKUP_TIMEOUT_MS,
        shouldCreate,
      );
      if (topic?.paused !== true || this.#waiting.size === 0) return topic;
    }
  }

  /**
   * While the topic was normal, one key's sends may have gone to several queues. Each of them must come back here or be
   * reported before the key's next send goes out.
   */
  async #becomeStrict(): Promise<void> {
    const { pendingSends, deadlineMs } = this.#options;
    this.keys.setStrict(true);
    const inSenders = this.keys.undecided().filter((send) => send.holder !== this);
    await pendingSends.changed.until(
      () => inSenders.every((send) => send.holder === this || pendingSends.isReported(send)),
      deadlineMs,
    );
  }

  #useTopic(topic: Topic): void {
    const { strictOnly, senderFor, cluster } = this.#options;
    if (strictOnly && topic.order !== "strict") {
      cluster.topics.invalidate(topic.name);
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic.name} is not strictly ordered, and this producer requires that`,
      );
    }
    this.keys.setStrict(topic.order === "strict");
    this.#selector = new QueueSelector(topic, senderFor, Math.floor(cluster.random.fraction() * 2 ** 20));
    this.#reroute();
    this.#routeWaiting();
  }
}

function bySerial(a: Send, b: Send): number {
  return a.serial - b.serial;
}
