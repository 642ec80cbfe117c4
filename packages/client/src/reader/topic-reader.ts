/** The reader that `client.readTopic` returns: it iterates over a topic's messages with no consumer group. */
import { type FetchedQueue, invalid, OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import { createErrorReporter, type ErrorReporter } from "../error-reporter.js";
import { describeQueue, type QueueName, type StoredMessage, storedMessagesOf } from "../message.js";
import { positionOf } from "../options.js";
import { type Locations, locateTopic } from "./locate-topic.js";
import { type ReadSettings, readSettingsOf, type ReadTopicOptions } from "./read-options.js";
import { ReadProgress } from "./read-progress.js";
import { TopicFetcher } from "./topic-fetcher.js";

const TOPIC_POLL_MS = 500;

/**
 * Yields a topic's messages, each once, and each order key's in order, through failovers and resizes. The brokers store
 * nothing for it. Get one from `client.readTopic`, and iterate over it once.
 */
export class TopicReader implements AsyncIterable<StoredMessage> {
  readonly #cluster: Cluster;
  readonly #settings: ReadSettings;
  readonly #progress: ReadProgress;
  readonly #report: ErrorReporter;
  readonly #fetcher: TopicFetcher;
  readonly #onClosed: () => void;
  readonly #closing: Condition;
  /** It resolves with null if the topic does not exist yet. */
  readonly #located: Promise<Locations | null>;
  readonly #onAbort = (): void => void this.close();
  #phase: "starting" | "awaitingTopic" | "placed" = "starting";
  #iterated = false;
  #closed = false;

  constructor(cluster: Cluster, options: ReadTopicOptions, onClosed: () => void) {
    const settings = readSettingsOf(options);
    this.#cluster = cluster;
    this.#settings = settings;
    this.#progress = new ReadProgress(settings.topic, settings.cursor);
    this.#report = createErrorReporter(settings.onError);
    this.#fetcher = new TopicFetcher(cluster, settings, this.#progress, this.#report);
    this.#onClosed = onClosed;
    this.#closing = new Condition(cluster.clock);
    settings.signal?.addEventListener("abort", this.#onAbort);
    this.#located = this.#unlessClosed(this.#start());
    // The error goes to whoever iterates or calls `ready`, and is no unhandled rejection until then.
    this.#located.catch(() => this.close());
    if (settings.signal?.aborted === true) queueMicrotask(this.#onAbort);
  }

  /** True while the reader waits for a topic that does not exist yet. */
  get awaitingTopic(): boolean {
    return this.#phase === "awaitingTopic" && !this.#closed;
  }

  /**
   * Stands for all that the reader has yielded so far. A reader that is given it as `cursor` goes on with the next
   * message. It is undefined until the reader is ready, unless the reader was given one.
   */
  get cursor(): string | undefined {
    return this.#phase === "starting" ? this.#settings.cursor : this.#progress.cursor;
  }

  /**
   * Resolves once the reader's start is fixed, and its end too if it does not follow. A reader that follows then gets
   * every message that is sent afterwards, even with `from: "last"`.
   */
  async ready(): Promise<void> {
    await this.#located;
  }

  /** Ends the iteration. One that does not follow throws `CLOSED`, so that a part is not taken for the whole topic. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#settings.signal?.removeEventListener("abort", this.#onAbort);
    this.#fetcher.stop();
    this.#closing.notifyAll();
    this.#onClosed();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StoredMessage, void, undefined> {
    const { topic, follow, cursor } = this.#settings;
    if (this.#iterated) throw invalid("a reader can be iterated only once; pass its cursor to a new one");
    this.#iterated = true;
    try {
      const located = await this.#located;
      const locations = located ?? (await this.#unlessClosed(this.#awaitTopic()));
      this.#fetcher.start(locations, located === null || cursor !== undefined);
      for (let fetched; (fetched = await this.#fetcher.take()) !== null;) {
        const { brokerName } = fetched;
        for (const part of fetched.queues) {
          const { queueId } = part;
          const queue = { topic, brokerName, queueId };
          for (const delivery of part.deliveries) {
            for (const message of storedMessagesOf(queue, delivery)) {
              this.#throwIfClosed();
              this.#progress.set(brokerName, queueId, { generation: delivery.generation, offset: message.offset + 1 });
              yield message;
            }
          }
          this.#progress.set(brokerName, queueId, part.next);
          if (part.missed > 0) this.#onExpired(queue, part);
        }
      }
      this.#throwIfClosed();
    } catch (error) {
      if (!(follow && this.#closed && toOrdoError(error).code === "CLOSED")) throw error;
    } finally {
      await this.close();
    }
  }

  async #start(): Promise<Locations | null> {
    const { topic, from, follow, cursor } = this.#settings;
    const locations = await this.#locate(cursor === undefined ? from : "first");
    if (locations === null && !follow) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} does not exist`);
    for (const [brokerName, { queues }] of cursor === undefined ? (locations ?? []) : [])
      for (const { queueId, next } of queues) this.#progress.set(brokerName, queueId, next);
    this.#phase = locations === null ? "awaitingTopic" : "placed";
    return locations;
  }

  #locate(from: ReadSettings["from"]): Promise<Locations | null> {
    const { topic, deadlineMs } = this.#settings;
    return locateTopic(this.#cluster, topic, positionOf(from), this.#cluster.clock.now() + deadlineMs);
  }

  /** All of the topic's messages are sent after the reader began, so it gets them all. */
  async #awaitTopic(): Promise<Locations> {
    for (;;) {
      await this.#closing.until(() => this.#closed, TOPIC_POLL_MS);
      this.#throwIfClosed();
      const locations = await this.#locate("first").catch((error: unknown) => {
        if (toOrdoError(error).code !== "DEADLINE_EXCEEDED") throw error;
        if (!this.#closed) this.#report(toOrdoError(error));
        return null;
      });
      if (locations === null) continue;
      this.#phase = "placed";
      return locations;
    }
  }

  #onExpired(queue: QueueName, { missed }: FetchedQueue): void {
    const problem = `retention deleted ${missed} unread ${missed === 1 ? "message" : "messages"}`;
    const error = new OrdoError("MESSAGES_EXPIRED", `${problem} of ${describeQueue(queue)}`, { missed });
    if (!this.#settings.skipExpired) throw error;
    this.#report(error);
  }

  /** A call to a broker group that is down cannot be cancelled, and closing must not wait for it. */
  async #unlessClosed<T>(work: Promise<T>): Promise<T> {
    const closed = this.#closing.until(() => this.#closed);
    return Promise.race([work, closed.then(() => Promise.reject(this.#closedError()))]);
  }

  #throwIfClosed(): void {
    if (this.#closed) throw this.#closedError();
  }

  #closedError(): OrdoError {
    const { topic, signal } = this.#settings;
    const how = signal?.aborted === true ? "aborted" : "closed";
    return new OrdoError("CLOSED", `the reader of ${topic} was ${how}`, { cause: signal?.reason });
  }
}
