/** Brings the copies of the selected topics and their dead letters up to date, one round at a time. */
import { invalid } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import { type Selection, Survey } from "../plan/survey.js";
import { boundsOfQueue, type SourceQueue } from "../source/broker-state.js";
import { checkUnchanged, createForCopying, entryOf } from "../target/target-topics.js";
import type { MigrationContext } from "./context.js";
import { DeadLetters } from "./dead-letters.js";
import type { QueueCopy } from "./queue-copy.js";
import { TopicCopy } from "./topic-copy.js";

/** With the bounds on a pull and a batch, this bounds the memory of a migration. */
export const QUEUES_AT_ONCE = 8;

export class Follower {
  readonly topics = new Map<string, TopicCopy>();
  readonly deadLetters: DeadLetters;
  survey: Survey;
  readonly #context: MigrationContext;
  readonly #selection: Selection;
  /** The topics that an earlier run has cut over. */
  readonly #finished = new Set<string>();

  constructor(context: MigrationContext, selection: Selection, survey: Survey) {
    this.#context = context;
    this.#selection = selection;
    this.survey = survey;
    this.deadLetters = new DeadLetters(context, (name) =>
      this.#finished.has(name) || !this.survey.selects(name) ? "left out" : this.topics.get(name),
    );
  }

  get queues(): QueueCopy[] {
    return [...this.topics.values()].flatMap(({ queues }) => queues);
  }

  /** The topics that have appeared since the last round of copying. */
  get newTopics(): string[] {
    return [...this.survey.topics.keys()].filter((name) => !this.topics.has(name) && !this.#finished.has(name));
  }

  /** Copies everything that RocketMQ has stored before this call. Resolves with how far the dead letters are copied. */
  async copy(): Promise<{ queue: SourceQueue; end: number }[]> {
    const { source, journal } = this.#context;
    // These ends are read first, so that the round has each letter's topic and original.
    const letterQueues = await mapConcurrently(this.survey.deadLetterQueues, QUEUES_AT_ONCE, async (queue) => ({
      queue,
      ...(await source.onMaster(queue.brokerName, (call) => boundsOfQueue(call, queue))),
    }));
    await journal.checkLatest();
    await this.#adoptTopics(await this.takeSurvey());
    await this.readBounds();
    await mapConcurrently(this.queues, QUEUES_AT_ONCE, (queue) => queue.copy());
    for (const { queue, end } of letterQueues) await this.deadLetters.copy(queue, end);
    return letterQueues;
  }

  async compare(): Promise<void> {
    const comparisons = [...this.topics.values()].flatMap((topic) => topic.comparisons);
    await mapConcurrently(comparisons, QUEUES_AT_ONCE, (comparison) => comparison.compare());
  }

  async takeSurvey(): Promise<Survey> {
    return (this.survey = await Survey.take(this.#context.source, this.#selection));
  }

  async readBounds(): Promise<void> {
    await mapConcurrently([...this.topics.values()], QUEUES_AT_ONCE, (topic) => topic.readBounds());
  }

  async #adoptTopics(survey: Survey): Promise<void> {
    const context = this.#context;
    const [obstacle] = survey.obstacles();
    if (obstacle !== undefined) throw invalid(obstacle);
    for (const name of this.topics.keys()) {
      if (survey.topics.has(name)) continue;
      this.topics.delete(name);
      context.warn(`topic ${name} has been deleted on RocketMQ; its copy stays until you delete it`);
    }
    for (const surveyed of survey.topics.values()) {
      const { name } = surveyed;
      if (this.#finished.has(name)) continue;
      const entry = this.topics.get(name)?.entry ?? (await entryOf(context, surveyed));
      if (context.journal.finished.has(entry.creationId)) {
        this.#finished.add(name);
        continue;
      }
      checkUnchanged(entry, surveyed);
      if (this.topics.has(name)) continue;
      const topic = new TopicCopy(context, await createForCopying(context, entry));
      await topic.resume();
      this.topics.set(name, topic);
    }
  }
}
