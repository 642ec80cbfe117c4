import {
  type CheckFinishedReply,
  type CheckFinishedRequest,
  invalid,
  LIMITS,
  messageOf,
  OperatorDefinition,
  type Predecessors,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import { currentGeneration } from "../../state/generations.js";
import { type ClosedVersion, firstClosedVersion, hasFinished } from "../../state/predecessors.js";
import type { SubscriptionName } from "../../state/subscriptions.js";

/** A queue is checked again after this share of the time that it has waited, and within these bounds. */
const RECHECK = { share: 1 / 8, leastMs: 5, mostMs: 2000, longestSleepMs: 100 } as const;
const ASK_TIMEOUT_MS = 2000;
/** One call asks about at most this many ranges of queues. */
const MAX_ASKED = LIMITS.queueMapVersions;
/** The work of checking one queue, in the scheduler's units. */
const CHECK_WORK = 10;

interface Waiting extends ClosedVersion {
  readonly queueId: number;
  readonly epoch: number;
}

/**
 * Keeps each key in order across resizes, for one owner of an ordered subscription's queues. Delivery stops where a
 * version of the queue map begins, until the subscription has finished the queue's predecessors.
 *
 * The gate polls, since a predecessor can be finished in many ways and on any broker group, and nothing waits for most
 * of a topic's life. What other broker groups have answered is logged, so a later leader does not depend on them again.
 */
export class GenerationGate {
  readonly #leader: LeaderContext;
  readonly #name: SubscriptionName;
  readonly #client: ClientId;
  readonly #onOpened: (queueId: number) => void;
  /** The queues that are open through the version in `#checkedFor`. Only a reset makes a predecessor unfinished again. */
  readonly #open = new Set<number>();
  #checkedFor: { readonly version: number; readonly requestId: string | undefined } | null = null;
  /** The version at which each queue has stopped. */
  readonly #stopped = new Map<number, number>();
  #stoppedAtMs = 0;
  #polling = false;
  #warned = false;

  constructor(leader: LeaderContext, name: SubscriptionName, client: ClientId, onOpened: (queueId: number) => void) {
    this.#leader = leader;
    this.#name = name;
    this.#client = client;
    this.#onOpened = onOpened;
  }

  /** The offset at which delivery must stop. If it is not Infinity, `onOpened` is called when it has moved. */
  limitOf(queueId: number): number {
    const { context, leadership } = this.#leader;
    const { state } = leadership;
    const hosted = state.topics.get(this.#name.topic);
    if (hosted === undefined || hosted.versions.length < 2) return Infinity;
    const { version } = currentGeneration(hosted);
    const requestId = state.subscriptions.get(this.#name)?.requestIds.at(-1);
    if (this.#checkedFor?.version !== version || this.#checkedFor.requestId !== requestId) {
      this.#checkedFor = { version, requestId };
      this.#open.clear();
    }
    const closed = this.#open.has(queueId) ? null : firstClosedVersion(state, this.#name, queueId);
    if (closed === null) {
      this.#open.add(queueId);
      return Infinity;
    }
    if (this.#stopped.get(queueId) !== closed.version) this.#stoppedAtMs = context.clock.now();
    this.#stopped.set(queueId, closed.version);
    if (!this.#polling) inBackground(this.#poll(), context.halt);
    return closed.offset;
  }

  /** Call this when the queue gets a new assignment or loses it. */
  forget(queueId: number): void {
    this.#open.delete(queueId);
    this.#stopped.delete(queueId);
  }

  async #poll(): Promise<void> {
    const { context, leadership } = this.#leader;
    this.#polling = true;
    for (let checkedAtMs = -Infinity; this.#stopped.size > 0;) {
      // A queue that has just stopped must not inherit the long wait of the others.
      const delayMs = Math.min(RECHECK.mostMs, RECHECK.share * (context.clock.now() - this.#stoppedAtMs));
      if (!(await leadership.sleep(Math.min(RECHECK.longestSleepMs, Math.max(RECHECK.leastMs, delayMs))))) return;
      if (context.clock.now() < checkedAtMs + delayMs) continue;
      await this.#clearRemote(await this.#recheck());
      await this.#recheck();
      checkedAtMs = context.clock.now();
    }
    this.#polling = false;
  }

  /** Wakes the queues that may go on, and returns the others. */
  async #recheck(): Promise<Waiting[]> {
    const { leadership, scheduler } = this.#leader;
    const waiting: Waiting[] = [];
    for (const queueId of this.#stopped.keys()) {
      await scheduler.turn("consume", this.#client, CHECK_WORK);
      const closed = firstClosedVersion(leadership.state, this.#name, queueId);
      const epoch = leadership.state.subscriptions.queues(this.#name)[queueId]?.epoch ?? 0;
      if (closed !== null && closed.version === this.#stopped.get(queueId)) waiting.push({ ...closed, queueId, epoch });
      else if (this.#stopped.delete(queueId)) this.#onOpened(queueId);
    }
    return waiting;
  }

  /** Asks the other broker groups, and logs each queue whose predecessors there are all finished. */
  async #clearRemote(waiting: readonly Waiting[]): Promise<void> {
    const resetId = this.#leader.leadership.state.subscriptions.get(this.#name)?.sharedReset?.requestId ?? "";
    const asked = new Map<string, Map<string, Predecessors>>();
    for (const each of waiting.flatMap(({ remote }) => remote))
      asked.set(each.brokerName, (asked.get(each.brokerName) ?? new Map<string, Predecessors>()).set(idOf(each), each));
    const answers = await Promise.all([...asked].map(([host, queues]) => this.#finishedOn(host, [...queues.values()])));
    const finished = new Set(answers.flat().map(idOf));
    const cleared = waiting.filter(
      ({ remote }) => remote.length > 0 && remote.every((each) => finished.has(idOf(each))),
    );
    await Promise.all(
      cleared.map(({ queueId, epoch, version }) =>
        this.#leader.leadership.commit({
          $case: "clearPredecessors",
          value: { ...this.#name, queueId, epoch, version, resetId },
        }),
      ),
    );
  }

  /** Returns those of the queues that the broker group says are finished. */
  async #finishedOn(brokerName: string, all: readonly Predecessors[]): Promise<Predecessors[]> {
    const { context, leadership, brokerGroups } = this.#leader;
    const result: Predecessors[] = [];
    try {
      for (let from = 0; from < all.length; from += MAX_ASKED) {
        const queues = all.slice(from, from + MAX_ASKED);
        const { finished } = await brokerGroups.call(
          brokerName,
          OperatorDefinition.methods.checkFinished,
          (header) => ({ header, ...this.#name, queues }),
          ASK_TIMEOUT_MS,
        );
        result.push(...queues.filter((_, i) => finished[i] === true));
      }
    } catch (error) {
      leadership.assertActive();
      const details = { ...this.#name, brokerName, cause: messageOf(error) };
      if (!this.#warned)
        context.log.warn(details, "a consumer group waits for a broker group that had its keys before");
      this.#warned = true;
    }
    return result;
  }
}

/** Answers another broker group's gate. The caller must have passed the read barrier. */
export function checkFinished(
  { leadership: { state } }: LeaderContext,
  request: Omit<CheckFinishedRequest, "header">,
): CheckFinishedReply {
  const { queues } = request;
  if (queues.length > MAX_ASKED) throw invalid(`a call may ask about at most ${MAX_ASKED} ranges of queues`);
  return { finished: queues.map((each) => hasFinished(state, request, each)) };
}

function idOf({ brokerName, firstQueueId, count, version }: Predecessors): string {
  return `${firstQueueId}/${count}/${version}/${brokerName}`;
}
