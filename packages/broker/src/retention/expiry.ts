import { type HostedTopic, messageOf, type QueueOffset, type TopicExpiry } from "@ordomq/protocol";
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

/** Gives the offset before which a queue's messages may expire. */
type Rule = (queue: QueueId) => Promise<number>;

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
    return this.#pass(false, async (hosted) => {
      const { forever = false, ms = defaultKeepMs, bytes } = hosted.topic?.retention ?? {};
      const keepMs = forever ? Infinity : ms;
      if (keepMs === Infinity && bytes === undefined) return null;
      const held = firstHeldOffsets(this.#leader.leadership.state, hosted);
      const bySize = bytes === undefined ? [] : await this.#sizes.startsWithin(hosted, bytes);
      return async (queue): Promise<number> => {
        const firstHeld = held[queue.queueId] ?? 0;
        if (firstHeld <= this.#leader.reader.startOf(queue)) return 0;
        return Math.min(firstHeld, Math.max(bySize[queue.queueId] ?? 0, await this.#firstYoung(hosted, queue, keepMs)));
      };
    });
  }

  /** Expires the chosen topics' messages through a log entry, whatever their age and whoever holds them. */
  expireByForce(through: LogIndex, isChosen: (hosted: HostedTopic) => boolean): Promise<void> {
    const { reader } = this.#leader;
    const rule: Rule = (queue) => reader.firstOffset(queue, (batch) => batch.entryIndex > through, reader.endOf(queue));
    return this.#pass(true, (hosted) => Promise.resolve(isChosen(hosted) ? rule : null));
  }

  #pass(forced: boolean, ruleOf: (hosted: HostedTopic) => Promise<Rule | null>): Promise<void> {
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

  async #plan(hosted: HostedTopic, ruleOf: (hosted: HostedTopic) => Promise<Rule | null>): Promise<TopicExpiry | null> {
    const { reader, scheduler } = this.#leader;
    const { name: topic = "", revision = 0 } = hosted.topic ?? {};
    await scheduler.turn("background", this, QUEUE_WORK * hosted.queueEnds.length);
    const rule = await ruleOf(hosted);
    if (rule === null) return null;
    const starts: QueueOffset[] = [];
    let throughIndex = 0;
    for (const queueId of hosted.queueEnds.keys()) {
      const queue = { topic, topicId: hosted.id, queueId };
      const limit = await rule(queue);
      const reached = await reader.batchAt(queue, limit - 1);
      // A batch expires whole.
      const isWhole = reached === null || reached.offset + reached.count === limit;
      const last = isWhole ? reached : await reader.batchAt(queue, reached.offset - 1);
      if (last === null) continue;
      starts.push({ queueId, offset: last.offset + last.count });
      throughIndex = Math.max(throughIndex, last.entryIndex);
    }
    return { topic, topicId: hosted.id, revision, starts, throughIndex };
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
