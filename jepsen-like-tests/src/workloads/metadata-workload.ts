/** Checks that topics, consumer groups and dedup keys survive the faults. */
import { type Client, OrdoError, type Producer } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { eventually } from "../util/waiting.js";

const DEADLINE_MS = 3000;
const MAX_TOPICS = 200;
const GROUP = "witness";

/** This message never comes due within a run, so retention must keep rewriting it. */
const DELAYED_MESSAGE = { body: "", dedupKey: "reminder", delayMs: 2 * 86_400_000 } as const;

/**
 * Creates topics during the faults, each with a consumer group and a delayed message that has a dedup key. In the final
 * phase it looks up each of those that was acknowledged.
 */
export class MetadataWorkload {
  readonly #client: Client;
  readonly #clock: Clock;
  readonly #record: Recorder;
  /** For each topic that was acknowledged, whether its consumer group was too. */
  readonly #topics = new Map<string, boolean>();
  readonly #withDelayedMessage = new Set<string>();
  readonly #producer: Producer;
  #running: Promise<void> | null = null;
  #stopped = false;

  constructor(client: Client, clock: Clock, record: Recorder) {
    this.#client = client;
    this.#producer = client.producer({ deadlineMs: DEADLINE_MS });
    this.#clock = clock;
    this.#record = record;
  }

  start(everyMs: number): void {
    this.#running = (async (): Promise<void> => {
      for (let count = 0; count < MAX_TOPICS && !this.#stopped; count++) {
        // Under faults, any of these calls may fail.
        await this.#create(`side-${count}`).catch(() => {});
        await eventually(this.#clock, everyMs, () => this.#stopped);
      }
    })();
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Looks up everything that was acknowledged. The broker group must be healthy. */
  async audit(progressTimeoutMs: number): Promise<void> {
    await this.#running;
    const { admin } = this.#client;
    const producer = this.#client.producer({ deadlineMs: progressTimeoutMs });
    const lookUp = async ([topic, subscribed]: [string, boolean]): Promise<void> => {
      // Creating the topic with another number of queues is refused only if the topic still exists.
      const error = await admin.createTopic({ topic, queues: 2, deadlineMs: progressTimeoutMs }).then(
        () => null,
        (cause: unknown) => cause,
      );
      if (error !== null && !(error instanceof OrdoError && error.code === "TOPIC_CONFLICT")) throw error;
      this.#record({ type: "lookedUp", name: `topic ${topic}`, found: error !== null });
      if (this.#withDelayedMessage.has(topic)) {
        const { duplicate = false } = await producer.send({ topic, ...DELAYED_MESSAGE });
        this.#record({ type: "lookedUp", name: `the dedup key of ${topic}`, found: duplicate, expires: true });
      }
      if (!subscribed) return;
      // A consumer group that had been forgotten would start after this message.
      await producer.send({ topic, body: "" });
      let found = false;
      const options = {
        group: GROUP,
        topic,
        from: "last",
        deadlineMs: progressTimeoutMs,
        onError: (): void => {},
      } as const;
      const consumer = await this.#client.pushConsumer(options, () => (found = true));
      await eventually(this.#clock, progressTimeoutMs, () => found);
      this.#record({ type: "lookedUp", name: `the group of ${topic}`, found });
      await consumer.close();
    };
    await Promise.all([...this.#topics].map(lookUp)).catch((error: unknown) =>
      this.#record({
        type: "trouble",
        kind: "unexpected error",
        detail: `looking up a topic or a consumer group failed: ${String(error)}`,
      }),
    );
    await Promise.all([producer.close(), this.#producer.close()]);
  }

  async #create(topic: string): Promise<void> {
    await this.#client.admin.createTopic({ topic, queues: 1, deadlineMs: DEADLINE_MS });
    this.#topics.set(topic, false);
    this.#record({ type: "created", name: `topic ${topic}` });
    const options = { group: GROUP, topic, from: "last", deadlineMs: DEADLINE_MS, onError: (): void => {} } as const;
    const consumer = await this.#client.pushConsumer(options, () => {});
    this.#topics.set(topic, true);
    this.#record({ type: "created", name: `the group of ${topic}` });
    await consumer.close();
    await this.#producer.send({ topic, ...DELAYED_MESSAGE });
    this.#withDelayedMessage.add(topic);
    this.#record({ type: "created", name: `the dedup key of ${topic}` });
  }
}
