/** Holds the fetches that have nothing to tell yet, until their topic gets a message or changes. */
import type { FetchRequest, HostedTopic } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { LeadershipListener } from "../../leader/leadership.js";
import { currentGeneration } from "../../state/generations.js";

/** The work of checking one fetch, in the scheduler's units. */
const CHECK_WORK = 0.2;

/** The copy of the topic that a reader has. */
type KnownTopic = Pick<FetchRequest, "topic" | "topicId" | "revision" | "generation">;

interface Waiter {
  readonly known: KnownTopic;
  readonly wake: () => void;
}

export function isCurrent({ topicId, revision, generation }: KnownTopic, hosted: HostedTopic | undefined): boolean {
  if (hosted === undefined) return topicId === 0;
  return (
    topicId === hosted.id && revision === hosted.topic?.revision && generation === currentGeneration(hosted).number
  );
}

export class WaitingFetches implements LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #byTopic = new Map<string, Set<Waiter>>();
  #checkScheduled = false;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    leader.leadership.addListener(this);
  }

  /** Resolves when there may be something new, when the time is up, or when the leadership ends. */
  wait(known: KnownTopic, ms: number): Promise<void> {
    this.#leader.leadership.assertActive();
    return new Promise((resolve) => {
      const waiters = this.#byTopic.get(known.topic) ?? new Set();
      const wake = (): void => {
        timer.cancel();
        if (waiters.delete(waiter) && waiters.size === 0) this.#byTopic.delete(known.topic);
        resolve();
      };
      const waiter = { known, wake };
      const timer = this.#leader.context.clock.after(ms, wake);
      this.#byTopic.set(known.topic, waiters.add(waiter));
    });
  }

  wake(topic: string): void {
    const waiters = this.#byTopic.get(topic);
    if (waiters !== undefined) for (const { wake } of waiters) wake();
  }

  /** Wakes the fetches whose topic has changed. It looks in a task of its own, so many changes share one pass. */
  wakeOutdated(): void {
    if (this.#checkScheduled || this.#byTopic.size === 0) return;
    this.#checkScheduled = true;
    const { scheduler, leadership } = this.#leader;
    scheduler.enqueue("background", this, () => {
      this.#checkScheduled = false;
      const waiters = [...this.#byTopic.values()].flatMap((each) => [...each]);
      for (const { known, wake } of waiters) if (!isCurrent(known, leadership.state.topics.get(known.topic))) wake();
      return CHECK_WORK * waiters.length;
    });
  }

  onLeadershipEnd(): void {
    for (const topic of this.#byTopic.keys()) this.wake(topic);
  }
}
