/** Lists a broker group's consumer groups, and reports its traffic. */
import type { ConsumedTime, GroupList, StatsReply, StatsRequest } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { Subscription } from "../state/subscriptions.js";
import { subscriptionKey } from "../stats.js";
import { nullIfUnreadable } from "../storage/queue-size.js";

const DAY_MS = 24 * 3_600_000;
const WORK_PER_QUEUE = 4;

export class Reports {
  readonly #leader: LeaderContext;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  groups(): GroupList {
    const { groups, subscriptions } = this.#leader.leadership.state;
    const names = new Set([...groups.names(), ...subscriptions.all().map(({ group }) => group)]);
    return {
      groups: [...names].toSorted().map((group) => groups.get(group)?.settings ?? { group, clearMaxRetries: false }),
    };
  }

  async stats({ topic, group }: Omit<StatsRequest, "header">): Promise<StatsReply> {
    const { context, leadership } = this.#leader;
    const { stored, delivered } = context.stats;
    const { subscriptions } = leadership.state;
    const selected = (group === "" ? subscriptions.ofTopic(topic) : subscriptions.ofGroup(group)).filter(
      (each) => topic === "" || each.topic === topic,
    );
    const keys = group === "" && topic === "" ? [undefined] : [...new Set(selected.map(subscriptionKey))];
    return {
      storedPerSecond: stored.perSecond(topic || undefined),
      deliveredPerSecond: keys.reduce((sum: number, key) => sum + delivered.perSecond(key), 0),
      storedInLastDay: group === "" && topic !== "" ? await this.#storedInLastDay(topic) : undefined,
      consumed: group === "" ? [] : await this.#consumedTimes(selected),
    };
  }

  /** Resolves with undefined if some of the day's messages may have expired, or cannot be looked up. */
  async #storedInLastDay(topic: string): Promise<number | undefined> {
    const { leadership, reader, scheduler } = this.#leader;
    const from = { at: { $case: "timeMs", value: leadership.wallMs - DAY_MS } } as const;
    let count = 0;
    for (const queueId of leadership.state.topics.endsOf(topic).keys()) {
      await scheduler.turn("background", "progress reports", WORK_PER_QUEUE);
      const queue = reader.queue(topic, queueId);
      const offset = await reader.offsetOf(queue, from).catch(nullIfUnreadable);
      if (offset === null || (offset > 0 && offset <= reader.startOf(queue))) return undefined;
      count += reader.endOf(queue) - offset;
    }
    return count;
  }

  async #consumedTimes(subscriptions: readonly Subscription[]): Promise<ConsumedTime[]> {
    const { reader, scheduler } = this.#leader;
    const times: ConsumedTime[] = [];
    for (const { topic, queues } of subscriptions.filter(({ instance }) => instance === "")) {
      for (const [queueId, { committedOffset }] of queues.entries()) {
        await scheduler.turn("background", "progress reports", WORK_PER_QUEUE);
        const batch = await reader.batchAt(reader.queue(topic, queueId), committedOffset - 1).catch(nullIfUnreadable);
        if (batch !== null) times.push({ topic, queueId, storedAtMs: batch.timeMs });
      }
    }
    return times;
  }
}
