import { type HostedTopic, messageOf, type QueueExpiry, type TopicExpiry } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { Mutex } from "async-mutex";
import type { LeaderContext } from "../leader/leader-context.js";
import { firstHeldOffsets } from "../state/holds.js";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { ArchiveUnavailable } from "../storage/archive/archive-files.js";
import { nullIfDeleted } from "../storage/message-reader.js";
import { CLOCK_SLACK_MS } from "./log-survey.js";
import { SizeLimits } from "./size-limits.js";

const MAX_QUEUES_PER_ENTRY = 4096;
/** The work of checking one queue, in the scheduler's units. */
const QUEUE_WORK = 2;

/** What may expire of one topic. */
interface Rule {
  /** The offset before which a queue's messages may expire. */
  readonly limitOf: (queue: QueueId) => Promise<number>;
  /** Whether all that the queue has in archives may expire. It reads none, so a lost archive can expire too. */
  readonly takesAllArchived: (queue: QueueId) => boolean;
}

/**
 * Decides which messages expire, by each topic's age and size limits. The decision is a log entry that moves the starts
 * of queues, so it takes effect on every replica, wherever the messages lie.
 */
export class Expiry {
  readonly #leader: LeaderContext;
  readonly #onMissed: () => void;
  readonly #sizes: SizeLimits;
  readonly #passes = new Mutex();
  /** The first batch of each queue, as last seen. While it is too young, the queue costs no read. */
  readonly #heads = new WeakMap<HostedTopic, BatchLocation[]>();
  readonly #unreadable = new WeakSet<HostedTopic>();

  /** `onMissed` is called as unacknowledged messages expire, before any later entry is applied. */
  constructor(leader: LeaderContext, onMissed: () => void) {
    this.#leader = leader;
    this.#onMissed = onMissed;
    this.#sizes = new SizeLimits(leader);
  }

  /** Expires what is due and not held. `defaultKeepMs` counts for the topics that have no retention time of their own. */
  expireDue(defaultKeepMs: number): Promise<void> {
    return this.#pass(false, (hosted) => {
      const { forever = false, ms = defaultKeepMs, bytes } = hosted.topic?.retention ?? {};
      const keepMs = forever ? Infinity : ms;
      // A restored store may have lost a later change of the settings.
      if ((keepMs === Infinity && bytes === undefined) || hosted.restored) return null;
      const { reader, leadership } = this.#leader;
      const held = firstHeldOffsets(leadership.state, hosted);
      let bySize: Promise<readonly number[]> | undefined;
      return {
        limitOf: async (queue): Promise<number> => {
          const firstHeld = held[queue.queueId] ?? 0;
          if (firstHeld <= reader.startOf(queue)) return 0;
          const overSize = bytes && (await (bySize ??= this.#sizes.startsWithin(hosted, bytes)))[queue.queueId];
          return Math.min(firstHeld, Math.max(overSize ?? 0, await this.#firstYoung(hosted, queue, keepMs)));
        },
        takesAllArchived: (queue): boolean =>
          (held[queue.queueId] ?? 0) >= reader.logStartOf(queue) &&
          hosted.archives.every(({ maxTimeMs }) => maxTimeMs + keepMs + CLOCK_SLACK_MS <= leadership.wallMs),
      };
    });
  }

  /** Expires the chosen topics' messages through a log entry, whatever their age and whoever holds them. */
  expireByForce(through: LogIndex, isChosen: (hosted: HostedTopic) => boolean): Promise<void> {
    const { reader } = this.#leader;
    const ruleOf = ({ archives }: HostedTopic): Rule => ({
      limitOf: (queue) => reader.firstOffset(queue, (batch) => batch.entryIndex > through, reader.endOf(queue)),
      takesAllArchived: () => (archives.at(-1)?.lastIndex ?? 0) <= through,
    });
    return this.#pass(true, (hosted) => (isChosen(hosted) ? ruleOf(hosted) : null));
  }

  #pass(forced: boolean, ruleOf: (hosted: HostedTopic) => Rule | null): Promise<void> {
    return this.#passes.runExclusive(async () => {
      let [topics, queues]: [TopicExpiry[], number] = [[], 0];
      for (const hosted of this.#leader.leadership.state.topics.all()) {
        if (hosted.queueEnds.every((end, queueId) => end === hosted.queueStarts[queueId])) continue;
        const expiry = await this.#plan(hosted, ruleOf).catch((error: unknown) => this.#skip(hosted, error));
        if (expiry === null || expiry.starts.length === 0) continue;
        topics.push(expiry);
        if ((queues += expiry.starts.length) < MAX_QUEUES_PER_ENTRY) continue;
        await this.#commit(topics, forced);
        [topics, queues] = [[], 0];
      }
      if (topics.length > 0) await this.#commit(topics, forced);
    });
  }

  async #plan(hosted: HostedTopic, ruleOf: (hosted: HostedTopic) => Rule | null): Promise<TopicExpiry | null> {
    const { reader, scheduler } = this.#leader;
    const { name: topic = "", revision = 0 } = hosted.topic ?? {};
    await scheduler.turn("background", this, QUEUE_WORK * hosted.queueEnds.length);
    const rule = ruleOf(hosted);
    if (rule === null) return null;
    const starts: QueueExpiry[] = [];
    for (const queueId of hosted.queueEnds.keys()) {
      const queue = { topic, topicId: hosted.id, queueId };
      const start = await this.#startBy(rule, queue).catch((error: unknown) => {
        if (!(error instanceof ArchiveUnavailable) || !rule.takesAllArchived(queue)) throw error;
        return { queueId, offset: reader.logStartOf(queue), throughIndex: hosted.archives.at(-1)?.lastIndex ?? 0 };
      });
      if (start !== null) starts.push(start);
    }
    return { topic, topicId: hosted.id, revision, starts };
  }

  /** A batch expires whole. */
  async #startBy({ limitOf }: Rule, queue: QueueId): Promise<QueueExpiry | null> {
    const { reader } = this.#leader;
    const limit = await limitOf(queue);
    const reached = await reader.batchAt(queue, limit - 1);
    const isWhole = reached === null || reached.offset + reached.count === limit;
    const last = isWhole ? reached : await reader.batchAt(queue, reached.offset - 1);
    return last && { queueId: queue.queueId, offset: last.offset + last.count, throughIndex: last.entryIndex };
  }

  /** The times need not rise with the offsets. One batch that is old enough shows that all before it are. */
  async #firstYoung(hosted: HostedTopic, queue: QueueId, keepMs: number): Promise<number> {
    const { reader, leadership } = this.#leader;
    const { wallMs: nowMs, state } = leadership;
    const isYoung = ({ latestMs, entryIndex, timeMs }: BatchLocation): boolean => {
      // An upper bound that still lies in the future came from a fast clock.
      const storedMs = latestMs > nowMs + CLOCK_SLACK_MS ? state.time.searchTimeOf(entryIndex, timeMs) : latestMs;
      return storedMs + keepMs > nowMs;
    };
    const heads = this.#heads.get(hosted) ?? [];
    this.#heads.set(hosted, heads);
    const [known, start] = [heads[queue.queueId], reader.startOf(queue)];
    const head = known?.offset === start ? known : await reader.batchAt(queue, start);
    if (head === null) return 0;
    heads[queue.queueId] = head;
    return isYoung(head) ? 0 : reader.firstOffset(queue, isYoung, reader.endOf(queue));
  }

  /** One topic whose archives cannot be read must not stop the others from expiring. */
  #skip(hosted: HostedTopic, error: unknown): null {
    if (!(error instanceof ArchiveUnavailable)) return nullIfDeleted(error);
    const details = { topic: hosted.topic?.name, cause: messageOf(error) };
    if (!this.#unreadable.has(hosted)) this.#leader.context.log.warn(details, "a topic's messages cannot be expired");
    this.#unreadable.add(hosted);
    return null;
  }

  async #commit(topics: TopicExpiry[], forced: boolean): Promise<void> {
    const { leadership, context } = this.#leader;
    await leadership.commitThen({ $case: "expireMessages", value: { topics, forced } }, (result) => {
      if (result.kind !== "expired" || result.missed === 0) return;
      context.log.warn({ missed: result.missed, forced }, "messages have expired before they were acknowledged");
      this.#onMissed();
    });
  }
}
