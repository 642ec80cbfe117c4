import type { LogIndex } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import type { NodeServices } from "../leader/node-services.js";
import { decodeEntry } from "../state/entry-data.js";
import { StateMachine } from "../state/state-machine.js";

/** A time that lies further ahead than this came from a wrong clock. */
export const CLOCK_SLACK_MS = 10_000;

/** The running totals of bytes after a log entry: of all messages, and of each topic's queues. */
interface Totals {
  readonly index: LogIndex;
  readonly storedBytes: number;
  readonly byTopicId: ReadonlyMap<number, readonly number[]>;
}

/** Says which segments of the log could go, and how much of the log is of no more use. */
export class LogSurvey {
  readonly #leader: LeaderContext;
  readonly #node: Pick<NodeServices, "store" | "replica">;
  #atStart: Totals | null = null;

  constructor(leader: LeaderContext, node: Pick<NodeServices, "store" | "replica">) {
    this.#leader = leader;
    this.#node = node;
  }

  /** The last entry of each segment that is complete, oldest first. */
  get segmentEnds(): LogIndex[] {
    const { store, replica } = this.#node;
    return store.segmentFirstIndexes
      .map((first) => first - 1)
      .filter((end) => end > this.#leader.leadership.state.logStart && end < replica.readableIndex);
  }

  /** The last of these segments that is older than `keepMs`, with all before it. */
  async lastOlderThan(keepMs: number, segmentEnds: readonly LogIndex[]): Promise<LogIndex | undefined> {
    let last: LogIndex | undefined;
    for (const end of segmentEnds) {
      if ((await this.#latestTimeOf(end)) + keepMs > this.#leader.leadership.wallMs) break;
      last = end;
    }
    return last;
  }

  /** The size of the messages in the log, and of those among them that have expired or whose topic is deleted. */
  async messageBytes(): Promise<{ all: number; expired: number }> {
    const { leadership, reader, scheduler } = this.#leader;
    const atStart = this.#totalsAtStart();
    const all = leadership.state.storedBytes - atStart.storedBytes;
    let unexpired = 0;
    for (const { topic, id: topicId, queueBytes, queueStarts, queueLogStarts } of leadership.state.topics.all()) {
      for (const [queueId, total] of queueBytes.entries()) {
        const start = queueStarts[queueId] ?? 0;
        if (start > (queueLogStarts[queueId] ?? 0)) {
          await scheduler.turn("background", this, 1);
          unexpired += await reader.bytesFrom({ topic: topic?.name ?? "", topicId, queueId }, start);
        } else {
          unexpired += total - (atStart.byTopicId.get(topicId)?.[queueId] ?? 0);
        }
      }
    }
    return { all, expired: Math.max(0, all - unexpired) };
  }

  #totalsAtStart(): Totals {
    const { index = 0, state = null } = this.#node.store.snapshot ?? {};
    if (this.#atStart?.index === index) return this.#atStart;
    const { topics, storedBytes } = new StateMachine(this.#leader.context.config.brokerName, state);
    const byTopicId = new Map(topics.all().map(({ id, queueBytes }) => [id, queueBytes]));
    return (this.#atStart = { index, storedBytes, byTopicId });
  }

  /** The latest time at which this entry can have been written. An entry with no timestamp takes that of the next. */
  async #latestTimeOf(index: LogIndex): Promise<number> {
    const { leadership } = this.#leader;
    const { replica } = this.#node;
    for (let from = index; ;) {
      const entries = (await replica.read(from, 4096, replica.readableIndex)) ?? [];
      const command = entries.find(({ kind }) => kind === "command");
      if (command !== undefined) {
        const { timeMs, clockUncertaintyMs } = decodeEntry(command.data);
        // An upper bound that still lies in the future came from a fast clock.
        return timeMs + clockUncertaintyMs > leadership.wallMs + CLOCK_SLACK_MS ? timeMs : timeMs + clockUncertaintyMs;
      }
      if (entries.length === 0) return leadership.state.time.logMs;
      from += entries.length;
    }
  }
}
