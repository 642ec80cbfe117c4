/** Matches waiting POP receives with prefetched messages, and commits each delivery to the log. */
import { type OrdoError, type PopBatchMessage, type PopMessage, type ReceiveRequest } from "@ordomq/protocol";
import { coalesced, type Timer } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import { hasReceipt, messagesOfReceipt } from "../../state/in-flight-messages.js";
import { attemptsOf, dueAtMsOf, reasonOf, receiptOf } from "../../state/message-state.js";
import { DEAD_LETTER_BYTES_IN_FLIGHT } from "../dispatch/ack-committer.js";
import { originIn } from "../dispatch/read-message.js";
import { maxAttemptsOf } from "../dispatch/retry-limit.js";
import type { MemberSpec } from "../membership/group-member.js";
import { cutsOrderingGroupShort, distribute } from "./distribute.js";
import { popAttempter, popSubscriptionName } from "./group-config.js";
import type { PrefetchedMessage } from "./prefetch-buffer.js";

/** How long a round waits for a read that may fill a batch, and how often it checks. */
const LINGER_MS = { max: 100, step: 2 } as const;
/** The work of a round, with applying its entry and answering its receives, in the scheduler's units. */
const WORK = { round: 30, receive: 5, answer: 100, message: 8, deadLetter: 100 } as const;

/** "repeat" means that messages have been delivered under the request's receipt already. */
export type ReceiveResult = PopMessage[] | "repeat";

/** The source is also the client for which the scheduler runs the rounds. */
export interface MessageSource {
  /** Whether more messages may be about to come. */
  readonly reading: boolean;
  messages(): Iterable<PrefetchedMessage>;
  /** An entry about the message has been applied, with or without effect. */
  takeBack(message: PrefetchedMessage): void;
}

interface PendingReceive {
  readonly request: Omit<ReceiveRequest, "header">;
  readonly resolve: (result: ReceiveResult) => void;
  readonly reject: (error: unknown) => void;
  readonly timer: Timer;
}

interface Allocation {
  readonly receive: PendingReceive;
  readonly messages: readonly PrefetchedMessage[];
}

interface Round {
  readonly commits: readonly Promise<void>[];
  readonly work: number;
}

const EMPTY_ROUND: Round = { commits: [], work: 0 };

/**
 * Holds the long polls of one POP subscription, and answers them in rounds. A round distributes the prefetched
 * messages, logs them as in flight, and answers once that is committed. One round runs at a time, so each sees the last
 * one's result.
 */
export class ReceiveQueue {
  readonly #leader: LeaderContext;
  readonly #spec: MemberSpec;
  readonly #source: MessageSource;
  /** The receives by receipt id, oldest first. */
  readonly #waiting = new Map<string, PendingReceive>();
  readonly scheduleRound: () => void;
  #delivering = false;
  #linger: { readonly untilMs: number; readonly timer: Timer } | null = null;

  constructor(leader: LeaderContext, spec: MemberSpec, source: MessageSource) {
    this.#leader = leader;
    this.#spec = spec;
    this.#source = source;
    this.scheduleRound = coalesced(leader.context.clock, () => this.#startRound());
  }

  get hasWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  get delivering(): boolean {
    return this.#delivering;
  }

  /** A request replaces a waiting one with the same receipt, which ends without messages. */
  add(request: Omit<ReceiveRequest, "header">): Promise<ReceiveResult> {
    const { receiptId, waitMs } = request;
    this.#takeWaiting(receiptId)?.resolve([]);
    return new Promise((resolve, reject) => {
      const timer = this.#leader.context.clock.after(waitMs, () => this.#takeWaiting(receiptId)?.resolve([]));
      this.#waiting.set(receiptId, { request, resolve, reject, timer });
      this.scheduleRound();
    });
  }

  rejectAll(error: OrdoError): void {
    this.#linger?.timer.cancel();
    for (const receiptId of this.#waiting.keys()) this.#takeWaiting(receiptId)?.reject(error);
  }

  #takeWaiting(receiptId: string): PendingReceive | undefined {
    const receive = this.#waiting.get(receiptId);
    this.#waiting.delete(receiptId);
    receive?.timer.cancel();
    return receive;
  }

  #startRound(): void {
    if (this.#delivering) return;
    const { context, scheduler } = this.#leader;
    this.#delivering = true;
    scheduler.run("consume", this.#source, () => {
      const work = WORK.round + WORK.receive * this.#waiting.size;
      const round = this.#round();
      this.#delivering = round.commits.length > 0;
      if (this.#delivering) inBackground(this.#finishRound(round.commits), context.halt);
      return work + round.work;
    });
  }

  async #finishRound(commits: readonly Promise<void>[]): Promise<void> {
    await Promise.all(commits);
    this.#delivering = false;
    this.#startRound();
  }

  #round(): Round {
    this.#answerRepeats();
    const receives = [...this.#waiting.values()];
    const linger = this.#linger;
    this.#linger = null;
    linger?.timer.cancel();
    if (receives.length === 0) return EMPTY_ROUND;
    const exhausted: PrefetchedMessage[] = [];
    const demands = receives.map(({ request: { maxMessages, renewable, onePerKey } }) => ({
      maxMessages,
      onePerOrderingGroup: renewable || onePerKey,
    }));
    const shares = distribute(this.#deliverable(exhausted), demands);
    if (this.#source.reading && cutsOrderingGroupShort(shares, demands) && this.#lingers(linger?.untilMs))
      return EMPTY_ROUND;
    const allocations = receives
      .map((receive, i) => ({ receive, messages: shares[i] ?? [] }))
      .filter(({ messages }) => messages.length > 0);
    const commits = exhausted.map((message) => this.#deadLetter(message));
    if (allocations.length > 0) commits.push(this.#deliver(allocations));
    const work = allocations.reduce((sum, { messages }) => sum + WORK.answer + WORK.message * messages.length, 0);
    return { commits, work: work + WORK.deadLetter * exhausted.length };
  }

  /**
   * Resolves with "repeat" each waiting receive whose receipt already has messages. A push consumer's message stops
   * being renewable when it fails, and from then on is ignored here.
   */
  #answerRepeats(): void {
    const queues = this.#leader.leadership.state.subscriptions.queues(popSubscriptionName(this.#spec));
    for (const [receiptId, { request }] of this.#waiting) {
      const delivered = messagesOfReceipt(queues, receiptId).some(({ queueId, offset }) => {
        const state = queues[queueId]?.pending.get(offset);
        return (state?.kind === "inFlight" && state.renewable) === request.renewable;
      });
      if (delivered) this.#takeWaiting(receiptId)?.resolve("repeat");
    }
  }

  /** Schedules another round shortly and returns true, or returns false if the round has waited long enough. */
  #lingers(untilMs = this.#leader.context.clock.now() + LINGER_MS.max): boolean {
    const { clock } = this.#leader.context;
    if (clock.now() >= untilMs) return false;
    this.#linger = { untilMs, timer: clock.after(LINGER_MS.step, this.scheduleRound) };
    return true;
  }

  /** Lists the prefetched messages, but moves those whose last attempt has timed out to `exhausted`. */
  *#deliverable(exhausted: PrefetchedMessage[]): Generator<PrefetchedMessage> {
    const { leadership } = this.#leader;
    const attempter = popAttempter(leadership.state, this.#spec);
    let bytes = 0;
    for (const message of this.#source.messages()) {
      const state = message.cursor.queue.pending.get(message.offset);
      const hasAttemptsLeft =
        receiptOf(state) === undefined ||
        attemptsOf(state) < maxAttemptsOf(leadership.state, attempter, message.keyHash);
      if (hasAttemptsLeft) yield message;
      else if (bytes < DEAD_LETTER_BYTES_IN_FLIGHT) {
        exhausted.push(message);
        bytes += message.slice.records.length;
      }
    }
  }

  #deadLetter(message: PrefetchedMessage): Promise<void> {
    const { group, topic, consumerId } = this.#spec;
    const { queueId, offset, cursor, slice } = message;
    const state = cursor.queue.pending.get(offset);
    const reason = reasonOf(state) || "not acknowledged in time";
    const origin = { topic, instance: "", queueId, attempts: attemptsOf(state), reason, ...originIn(slice) };
    const lastAttempt = { receiptId: receiptOf(state), dueAtMs: dueAtMsOf(state) };
    const value = { group, origin, consumerId, epoch: cursor.epoch, requestId: "", ...lastAttempt };
    const done = (): void => this.#source.takeBack(message);
    return this.#leader.leadership.commitThen({ $case: "deadLetter", value }, done, slice.records);
  }

  async #deliver(allocations: readonly Allocation[]): Promise<void> {
    const { group, topic, consumerId } = this.#spec;
    const batches = allocations.map(({ receive: { request }, messages }) => {
      const { receiptId, invisibleMs, renewable } = request;
      this.#takeWaiting(receiptId);
      return { receiptId, invisibleMs, renewable, messages: messages.map(batchMessageOf) };
    });
    const answer = (): void => {
      for (const { receive, messages } of allocations) {
        // Take the messages back in reverse order. Otherwise the cursor would defer each one behind its predecessor,
        // and read it again.
        for (const message of messages.toReversed()) this.#source.takeBack(message);
        receive.resolve(messages.flatMap((message) => popMessageOf(message, receive.request.receiptId)));
      }
    };
    try {
      await this.#leader.leadership.commitThen(
        { $case: "popDeliver", value: { group, topic, consumerId, batches } },
        answer,
      );
    } catch (error) {
      for (const { receive } of allocations) receive.reject(error);
    }
  }
}

function batchMessageOf({ queueId, offset, keyHash, cursor }: PrefetchedMessage): PopBatchMessage {
  return { queueId, epoch: cursor.epoch, offset, keyHash, dueAtMs: dueAtMsOf(cursor.queue.pending.get(offset)) };
}

/** Returns nothing if applying the entry has not put the message in flight under this receipt. */
function popMessageOf({ queueId, offset, slice, cursor }: PrefetchedMessage, receiptId: string): PopMessage | [] {
  const state = cursor.queue.pending.get(offset);
  return hasReceipt(state, receiptId) ? { queueId, delivery: { ...slice, attempt: state.attempts } } : [];
}
