import { type Admin, OrdoError } from "@ordomq/client";
import { BrokerDefinition } from "@ordomq/protocol";
import { type TopicCopy, copiesAgree } from "../../history/topic-copies.js";
import { logUniform } from "../../util/random.js";
import { eventually, sleep } from "../../util/waiting.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import type { Leaders } from "./leaders.js";

const QUEUE_COUNTS = [1, 2, 3, 4] as const;
const DEADLINE_MS = 3000;
const SHARES = { racing: 0.25, killed: 0.3, everyHost: 0.3, withdrawal: 0.35 } as const;
/** A resize without faults takes about this long, so a caller that is killed sooner dies in the middle of it. */
const MAX_LIFE_MS = 60;

interface Change {
  readonly queues: number;
  readonly brokerNames?: string[];
}

/** Places a key workload's topics, and then grows, shrinks, spreads and withdraws them as administrators would. */
export class Resizer {
  readonly #env: WorkloadEnv;
  readonly #leaders: Leaders;
  readonly #topics: readonly string[];
  /** The first resize of each topic, which is chosen so that even a short run moves keys as far as they can go. */
  readonly #firstChanges = new Map<string, Change>();
  #count = 0;

  constructor(env: WorkloadEnv, leaders: Leaders, topics: readonly string[]) {
    this.#env = env;
    this.#leaders = leaders;
    this.#topics = topics;
  }

  async createTopics(admin: Admin, deadlineMs: number): Promise<void> {
    const env = this.#env;
    for (const topic of this.#topics) {
      const home = env.oneOf(env.brokerNames);
      const others = env.brokerNames.filter((name) => name !== home);
      const spread = env.random() < 0.4;
      await admin.createTopic({
        topic,
        order: "strict",
        queues: 2,
        brokerNames: spread ? [home, ...others] : [home],
        ...env.topicRetention,
        deadlineMs,
      });
      this.#firstChanges.set(
        topic,
        others.length === 0 ? { queues: 3 } : { queues: spread ? 0 : 3, brokerNames: others },
      );
    }
  }

  async resizeOne(): Promise<void> {
    const env = this.#env;
    const topic = env.oneOf(this.#topics);
    const first = this.#firstChanges.get(topic);
    this.#firstChanges.delete(topic);
    if (first !== undefined) return this.#resize(topic, first, false);
    const callers = env.random() < SHARES.racing ? 2 : 1;
    await Promise.all(
      Array.from({ length: callers }, () => this.#resize(topic, this.#anyChange(), env.random() < SHARES.killed)),
    );
  }

  /** Waits until the broker groups agree on each topic, and records what each of them has. */
  async recordCopies(limitMs: number): Promise<void> {
    const { environment, record, brokerNames } = this.#env;
    for (const topic of this.#topics) {
      let copies: TopicCopy[] = [];
      await eventually(environment.clock, limitMs, async () => {
        copies = (await Promise.all(brokerNames.map((brokerName) => this.#copyOf(topic, brokerName)))).flat();
        return copies.length === brokerNames.length && copiesAgree(copies);
      });
      if (copies.length < brokerNames.length) this.#env.recordNoProgress(`a leader did not describe topic ${topic}`);
      for (const copy of copies) record({ type: "topicCopy", topic, ...copy });
    }
  }

  #anyChange(): Change {
    const env = this.#env;
    const queues = env.oneOf(QUEUE_COUNTS);
    if (env.brokerNames.length === 1 || env.random() < SHARES.everyHost) return { queues };
    return { queues: env.random() < SHARES.withdrawal ? 0 : queues, brokerNames: [env.oneOf(env.brokerNames)] };
  }

  async #resize(topic: string, change: Change, killed: boolean): Promise<void> {
    const env = this.#env;
    const app = env.spawn();
    const { admin } = await app.client;
    const id = this.#count++;
    env.record({ type: "resize", id, topic, ...change });
    // A withdrawal is refused if no other broker group has a write queue.
    const refusals = change.queues === 0 ? (["INVALID_ARGUMENT"] as const) : [];
    const onError = env.errorHandler("a resize", "TOPIC_CONFLICT", "PARTLY_DONE", "UNAVAILABLE", ...refusals);
    const resizing = admin.resizeTopic({ topic, ...change, deadlineMs: DEADLINE_MS }).then(
      () => "done" as const,
      (error: unknown) => onError(error) ?? (error instanceof OrdoError ? error.outcome : undefined),
    );
    const lifeMs = logUniform(() => env.random(), 2, MAX_LIFE_MS);
    const outcome = await (killed ? Promise.race([resizing, sleep(env.environment.clock, lifeMs)]) : resizing);
    app.kill();
    env.record({ type: "resized", id, outcome: outcome ?? "unknown" });
  }

  /** The list is empty if the leader did not answer. */
  async #copyOf(topic: string, brokerName: string): Promise<TopicCopy[]> {
    const { getTopic } = BrokerDefinition.methods;
    const reply = await this.#leaders.call(brokerName, getTopic, (header) => ({ header, topic }));
    const shards = (reply?.topic?.shards ?? []).map((shard) => ({
      brokerName: shard.brokerName,
      queues: shard.queues,
    }));
    return reply === null ? [] : [{ brokerName, shards }];
  }
}
