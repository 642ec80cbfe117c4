import type { LogIndex } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import type { NodeServices } from "../leader/node-services.js";
import { decodeEntry } from "../state/entry-data.js";
import { StateMachine } from "../state/state-machine.js";

/** A time that lies further ahead than this came from a wrong clock. */
export const CLOCK_SLACK_MS = 10_000;

/** Says which segments of the log could go, and how much of the log is of no more use. */
export class LogSurvey {
  readonly #leader: LeaderContext;
  readonly #node: Pick<NodeServices, "store" | "replica">;
  /** The running totals of the queues' bytes where the log begins, by topic id. */
  #atStart: { readonly index: LogIndex; readonly totals: ReadonlyMap<number, readonly number[]> } | null = null;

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

  /** The size of the messages in the log, and of those among them that have expired. */
  async messageBytes(): Promise<{ all: number; expired: number }> {
    const { leadership, reader, scheduler } = this.#leader;
    const atStart = this.#totalsAtStart();
    const bytes = { all: 0, expired: 0 };
    for (const { topic, id: topicId, queueBytes, queueStarts, queueLogStarts } of leadership.state.topics.all()) {
      for (const [queueId, total] of queueBytes.entries()) {
        const [all, start] = [total - (atStart.get(topicId)?.[queueId] ?? 0), queueStarts[queueId] ?? 0];
        bytes.all += all;
        if (start <= (queueLogStarts[queueId] ?? 0)) continue;
        await scheduler.turn("background", this, 1);
        bytes.expired += Math.max(
          0,
          all - (await reader.bytesFrom({ topic: topic?.name ?? "", topicId, queueId }, start)),
        );
      }
    }
    return bytes;
  }

  #totalsAtStart(): ReadonlyMap<number, readonly number[]> {
    const { index = 0, state = null } = this.#node.store.snapshot ?? {};
    if (this.#atStart?.index === index) return this.#atStart.totals;
    const { topics } = new StateMachine(this.#leader.context.config.brokerName, state);
    this.#atStart = { index, totals: new Map(topics.all().map(({ id, queueBytes }) => [id, queueBytes])) };
    return this.#atStart.totals;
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
