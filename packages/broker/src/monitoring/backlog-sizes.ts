import { deadLetterGroup, type HostedTopic, isDeadLetterTopic } from "@ordomq/protocol";
import type { BacklogSurvey } from "../leader/disk-guard.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { firstHeldOffsets, firstUnfinishedOffset } from "../state/holds.js";
import type { StateMachine } from "../state/state-machine.js";
import { subscriptionKey } from "../stats.js";
import { sizeFrom } from "../storage/queue-size.js";
import { storedAtMs } from "./backlog-ages.js";
import { BoundedSearch, SEARCH_MS } from "./bounded-search.js";
import type { BacklogSize } from "./sources.js";

/** A refresh begins no further backlog once it has read this many queues, or has taken this long. */
const BUDGET = { queues: 1024, ms: SEARCH_MS } as const;

interface Unfinished {
  readonly group: string;
  readonly hosted: HostedTopic;
  /** The first unfinished offset of each queue. */
  readonly offsets: readonly number[];
}

/**
 * Measures the backlogs in bytes. Each refresh does a bounded amount of work, on the backlogs that were measured longest
 * ago, so all are reached in turn however many there are.
 */
export class BacklogSizes implements BacklogSurvey {
  readonly #leader: LeaderContext;
  readonly #search = new BoundedSearch();
  /** By `subscriptionKey`, in the order in which they were measured. */
  readonly #sizes = new Map<string, BacklogSize>();
  #total = 0;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  get measured(): BacklogSize[] {
    return [...this.#sizes.values()];
  }

  /** The number of backlogs that no refresh has reached yet. */
  get unmeasured(): number {
    return this.#total - this.#sizes.size;
  }

  /** Resolves within `SEARCH_MS`, and never rejects. */
  refresh(): Promise<void> {
    return this.#search.run(this.#leader.context, async () => {
      const { leadership, context } = this.#leader;
      const untilMs = context.clock.now() + BUDGET.ms;
      const all = unfinishedOf(leadership.state);
      for (const key of this.#sizes.keys()) if (!all.has(key)) this.#sizes.delete(key);
      this.#total = all.size;
      const waiting = new Map<string, Unfinished>();
      for (const key of [...[...all.keys()].filter((each) => !this.#sizes.has(each)), ...this.#sizes.keys()]) {
        const unfinished = all.get(key);
        if (unfinished === undefined) continue;
        if (queuesBehind(unfinished).length > 0) waiting.set(key, unfinished);
        else this.#sizes.set(key, { ...namesOf(unfinished), bytes: 0, diskBytes: 0, isPastRetention: false });
      }
      let queues = 0;
      for (const [key, unfinished] of waiting) {
        if (queues >= BUDGET.queues || context.clock.now() > untilMs) return;
        queues += queuesBehind(unfinished).length;
        const size = await this.#measure(unfinished);
        this.#sizes.delete(key);
        this.#sizes.set(key, size);
      }
    });
  }

  async #measure(unfinished: Unfinished): Promise<BacklogSize> {
    const { leadership, reader, context } = this.#leader;
    const { hosted, offsets } = unfinished;
    const { name: topic = "", retention } = hosted.topic ?? {};
    let [bytes, archivedBytes, oldestMs] = [0, 0, Infinity];
    for (const queueId of queuesBehind(unfinished)) {
      leadership.assertActive();
      const [queue, offset] = [{ topic, topicId: hosted.id, queueId }, offsets[queueId] ?? 0];
      const [size, timeMs] = await Promise.all([sizeFrom(reader, queue, offset), storedAtMs(reader, queue, offset)]);
      bytes += size.bytes;
      archivedBytes += size.archivedBytes;
      oldestMs = Math.min(oldestMs, timeMs);
    }
    // Archives are uploaded oldest first, so a backlog has those on the disk before it has any in the bucket.
    const local = hosted.archives.reduce((sum, each) => sum + (each.uploadedTo === "" ? each.dataBytes : 0), 0);
    const keepMs = retention?.forever === true ? Infinity : (retention?.ms ?? context.config.retention.keepMs);
    const isDue = oldestMs + keepMs < leadership.wallMs || bytes > (retention?.bytes ?? Infinity);
    return {
      ...namesOf(unfinished),
      bytes,
      diskBytes: bytes - Math.max(0, archivedBytes - local),
      isPastRetention: isDue && retention?.expireUnacknowledged !== true,
    };
  }
}

/** By `subscriptionKey`. A broadcasting consumer group has in each queue the backlog of the slowest instance there. */
function unfinishedOf(state: StateMachine): Map<string, Unfinished> {
  const all = new Map<string, Unfinished>();
  const add = (group: string, hosted: HostedTopic, offsets: readonly number[]): void => {
    const key = subscriptionKey(namesOf({ group, hosted }));
    const known = all.get(key)?.offsets;
    all.set(key, { group, hosted, offsets: offsets.map((offset, id) => Math.min(offset, known?.[id] ?? Infinity)) });
  };
  for (const hosted of state.topics.all()) {
    const name = hosted.topic?.name ?? "";
    if (isDeadLetterTopic(name)) add(deadLetterGroup(name), hosted, firstHeldOffsets(state, hosted));
    const readQueues = state.topics.shardOf(name)?.readQueues ?? 0;
    for (const { group, queues } of readQueues > 0 ? state.subscriptions.ofTopic(name) : []) {
      const readable = queues.slice(0, readQueues);
      add(
        group,
        hosted,
        readable.map((queue, id) => firstUnfinishedOffset(queue, hosted.queueStarts[id] ?? 0)),
      );
    }
  }
  return all;
}

function queuesBehind({ hosted, offsets }: Unfinished): number[] {
  return [...offsets.keys()].filter((queueId) => (offsets[queueId] ?? 0) < (hosted.queueEnds[queueId] ?? 0));
}

function namesOf({ group, hosted }: Omit<Unfinished, "offsets">): Pick<BacklogSize, "group" | "topic"> {
  return { group, topic: hosted.topic?.name ?? "" };
}
