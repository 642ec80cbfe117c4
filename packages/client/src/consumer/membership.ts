import { type Filter, OrdoError, type QueueAddress, toOrdoError, type Topic } from "@ordomq/protocol";
import { type Cluster, type QueueChoice, resolveQueue } from "@ordomq/routing";
import { createErrorReporter, type ErrorReporter } from "../error-reporter.js";
import type { QueueName } from "../message.js";
import { positionOf } from "../options.js";
import { ConsumerSession } from "./consumer-session.js";
import { DispatchQueue } from "./dispatch-queue.js";
import { type ConsumerSettings, filtersOf, orderingOf } from "./options.js";

const TOPIC_POLL_MS = 500;

export interface MembershipSettings extends ConsumerSettings {
  /** Asks for exactly these queues of the one topic, instead of a balanced share. */
  readonly queues?: readonly QueueChoice[] | undefined;
  readonly readFrom?: "leader" | "follower";
  /** See `SessionOptions.gathersAcks`. */
  readonly gathersAcks?: boolean;
}

/**
 * One consumer's membership in its consumer group, shared by push and pull consumers. It opens a `ConsumerSession` for
 * each topic and broker group, follows changes of the topics, and waits for those that do not exist yet. All sessions
 * fill one dispatch queue.
 */
export class Membership {
  readonly dispatchQueue = new DispatchQueue();
  readonly consumerId: string;
  readonly sessions: ConsumerSession[] = [];
  readonly #cluster: Cluster;
  readonly #settings: MembershipSettings;
  readonly #filters: ReadonlyMap<string, Filter>;
  readonly #reporter: ErrorReporter;
  readonly #onClosed: () => void;
  readonly #awaited = new Set<string>();
  #lostWhileClosing: OrdoError | null = null;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, settings: MembershipSettings, onClosed: () => void) {
    this.#filters = filtersOf(settings);
    this.consumerId = cluster.random.id();
    this.#cluster = cluster;
    this.#settings = settings;
    this.#reporter = createErrorReporter(settings.onError);
    this.#onClosed = onClosed;
  }

  get closed(): boolean {
    return this.#closing !== null;
  }

  get awaitingTopic(): boolean {
    return this.#awaited.size > 0 && !this.closed;
  }

  /**
   * The instance name under which the brokers keep a broadcasting consumer's progress. It is empty for other consumers.
   */
  get instance(): string {
    return this.#settings.broadcast ? (this.#settings.instance ?? "") : "";
  }

  get assignment(): QueueName[] {
    const processQueues = this.sessions.flatMap((session) => [...session.processQueues.values()]);
    return processQueues.filter(({ assigned }) => assigned).map(({ queue }) => ({ ...queue }));
  }

  /** Subscribes, or closes and throws. */
  async start(): Promise<void> {
    const deadlineAtMs = this.#cluster.clock.now() + this.#settings.deadlineMs;
    try {
      await Promise.all([...this.#filters.keys()].map((topic) => this.#join(topic, deadlineAtMs)));
    } catch (error) {
      const { closed } = this;
      await this.close();
      throw closed ? new OrdoError("CLOSED", "the client is closed") : error;
    }
  }

  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      const results = await Promise.allSettled(
        this.sessions.map((session) => session.close(this.#settings.deadlineMs)),
      );
      this.#onClosed();
      for (const result of results) if (result.status === "rejected") throw result.reason;
      if (this.#lostWhileClosing !== null) throw this.#lostWhileClosing;
    })();
    return this.#closing;
  }

  report(error: OrdoError): void {
    if (this.closed && error.code === "QUEUE_LOST") {
      this.#lostWhileClosing ??= new OrdoError(error.code, error.message, { outcome: "unknown" });
    }
    this.#reporter(error);
  }

  /**
   * Where to start in queues that appear later. All their messages were sent after this consumer began, so none may be
   * skipped.
   */
  get #startInNewQueues(): ConsumerSettings["from"] {
    return this.#settings.from === "last" ? "first" : this.#settings.from;
  }

  async #join(name: string, deadlineAtMs: number): Promise<void> {
    const { clock, topics } = this.#cluster;
    const { group, from, queues } = this.#settings;
    const topic = await topics.find(name, deadlineAtMs);
    if (topic !== null) {
      await Promise.all(this.#subscribe(topic, from).map((session) => session.joined(deadlineAtMs - clock.now())));
      return;
    }
    if (queues !== undefined)
      throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist, so it has no queues to assign`);
    await topics.awaitTopic({ group, topic: name, instance: this.instance }, deadlineAtMs);
    void this.#awaitTopic(name);
  }

  async #awaitTopic(name: string): Promise<void> {
    const { clock, topics, lifetime } = this.#cluster;
    const { deadlineMs } = this.#settings;
    this.#awaited.add(name);
    topics.invalidate(name);
    while (this.#awaited.has(name)) {
      await lifetime.condition.until(() => lifetime.closed, TOPIC_POLL_MS);
      if (this.closed) return;
      try {
        const topic = await topics.find(name, clock.now() + deadlineMs);
        if (topic === null) continue;
        this.#subscribe(topic, this.#startInNewQueues);
        this.#awaited.delete(name);
      } catch (error) {
        if (!this.closed) this.report(toOrdoError(error));
      }
    }
  }

  /** Opens a session for each of the topic's broker groups that has none yet, and returns the new ones. */
  #subscribe(topic: Topic, from: ConsumerSettings["from"]): ConsumerSession[] {
    if (this.closed) throw new OrdoError("CLOSED", "the consumer is closed");
    const { clock, directory } = this.#cluster;
    const { group, broadcast, instance = "", prefetch, maxRetries, queues, readFrom } = this.#settings;
    const defaultOrdering = this.#settings.orderly === undefined;
    const wanted = orderingOf(this.#settings, topic);
    const ordering = defaultOrdering && wanted === "by_key" && readFrom === "follower" ? "by_queue" : wanted;
    const assigned: QueueAddress[] | undefined = queues?.map((choice) => resolveQueue(topic, choice, "read"));
    const sharing = broadcast ? "broadcast" : assigned === undefined ? "balanced" : "assigned";
    const hello = {
      group,
      topic: topic.name,
      consumerId: this.consumerId,
      start: positionOf(from),
      options: { ordering, defaultOrdering, sharing, filter: this.#filters.get(topic.name) } as const,
      instance,
      prefetch,
      maxRetries,
      offsetsOnly: readFrom === "follower",
    };
    const options = {
      gathersAcks: this.#settings.gathersAcks === true,
      clock,
      dispatchQueue: this.dispatchQueue,
      report: (error: OrdoError): void => this.report(error),
      onTopic: (changed: Topic | null): void => {
        if (this.closed || queues !== undefined) return;
        if (changed !== null) this.#subscribe(changed, this.#startInNewQueues);
        else if (!this.#awaited.has(topic.name)) void this.#awaitTopic(topic.name);
      },
    };
    const sessions = topic.shards.flatMap(({ brokerName }) => {
      const queueIds = (assigned ?? [])
        .filter((queue) => queue.brokerName === brokerName)
        .map(({ queueId }) => queueId);
      if (assigned !== undefined && queueIds.length === 0) return [];
      if (this.sessions.some((each) => each.topic === topic.name && each.brokerGroup.name === brokerName)) return [];
      return new ConsumerSession(this.#cluster, directory.group(brokerName), { ...hello, queueIds }, options);
    });
    this.sessions.push(...sessions);
    return sessions;
  }
}
