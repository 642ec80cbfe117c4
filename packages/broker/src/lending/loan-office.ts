import {
  type Borrowed,
  type BorrowReply,
  type BorrowRequest,
  type BuryReply,
  type BuryRequest,
  checkName,
  type ConsumerHello,
  invalid,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  type QueueOffset,
  RETRY_DEFAULTS,
  type Settlement,
  type SettleReply,
  type SettleRequest,
} from "@ordomq/protocol";
import { SURELY_LIVE_MS } from "../delivery/dispatcher.js";
import { conflictOf } from "../delivery/roster.js";
import { checkHello, subscriptionOf } from "../delivery/subscribe.js";
import type { Office } from "../leader/office.js";
import { unlessGone } from "../reading/queue-reader.js";
import type { Progress } from "../state/progress.js";
import { errorOf } from "../state/result.js";
import { keyOf } from "../state/subscriptions.js";
import { AckOrder } from "./ack-order.js";
import { FilterUse } from "./filter-use.js";
import { Lender } from "./lender.js";
import { helloOf, isOrderly, maxAttemptsOf, type Subject } from "./terms.js";

/** A caller cannot be seen to go away, so it must keep asking. */
const LONGEST_WAIT_MS = 1000;
const MAX_CALLS = 20_000;

/** For each settlement, the messages on which it took effect. */
type Settled = readonly (readonly QueueOffset[])[];

/** Answers the calls of those who consume without a session. */
export class LoanOffice {
  readonly filters: FilterUse;
  readonly #office: Office;
  readonly #lenders = new Map<string, Lender>();
  readonly #ackOrder: AckOrder;
  #calls = 0;

  constructor(office: Office) {
    this.#office = office;
    this.filters = new FilterUse(office.tenure, office.context.clock);
    this.#ackOrder = new AckOrder(office.context.clock, office.tenure.state);
  }

  borrow(request: BorrowRequest): Promise<BorrowReply> {
    const { loanId, termMs, maxMessages, waitMs } = request;
    return this.#serve(request, async () => {
      checkName("loan id", loanId);
      checkTerm(termMs);
      if (maxMessages < 1 || maxMessages > LIMITS.loanMessages)
        throw invalid(`a loan has 1 to ${LIMITS.loanMessages} messages, not ${maxMessages}`);
      await this.#requireTopic(request.topic);
      const lender = this.#lenderOf(helloOf(this.#office.tenure.state, request));
      this.filters.onBorrow(lender.seat.hello);
      const answer = await lender.borrow({ ...request, waitMs: Math.min(waitMs, LONGEST_WAIT_MS) });
      return { messages: answer === "repeat" ? await this.#repeat(request) : answer };
    });
  }

  settle(request: SettleRequest): Promise<SettleReply> {
    return this.#serve(request, async () => {
      if (request.settlements.length > LIMITS.loanMessages)
        throw new OrdoError("LIMIT_EXCEEDED", `a call may hold at most ${LIMITS.loanMessages} settlements`);
      const settlements = request.settlements
        .map(checked)
        .map((each) => (request.backoff ? this.#withBackoff(request, each) : each));
      const isDone = ({ how, message }: Settlement): boolean =>
        how?.$case === "acknowledge" && this.#progressOf(request, message)?.isOpen(message?.offset ?? 0) === false;
      const commit = async (admitted: Settlement[]): Promise<Settlement[]> => {
        const messages = await this.#propose(request, admitted);
        return admitted.filter((_, i) => (messages[i]?.length ?? 0) > 0);
      };
      await this.#office.steward.require("settleLoans");
      const effective = new Set(await this.#ackOrder.admit(request, settlements, commit));
      return { honoured: settlements.map((settlement) => effective.has(settlement) || isDone(settlement)) };
    });
  }

  bury(request: BuryRequest): Promise<BuryReply> {
    const { tenure, reader } = this.#office;
    const { group, topic, loanId, message } = request;
    return this.#serve(request, async () => {
      await tenure.catchUp();
      const retry = this.#progressOf(request, message)?.retries.get(message?.offset ?? 0);
      if (message === undefined || retry?.loanId !== loanId) return {};
      if (isDeadLetterTopic(topic)) {
        // A dead letter does not become one again. It is lent anew, before those that must follow it.
        const how = { $case: "giveBack", value: true } as const;
        await this.#commit(request, [checked({ loanId, message: undefined, how, reason: "" })]);
        return {};
      }
      if (maxAttemptsOf(tenure.state, request, retry.keyHash) === Infinity) {
        // The borrower has run out of attempts, and the group has not: the message goes on blocking its key.
        const how = { $case: "postponeMs", value: RETRY_DEFAULTS.orderlyRetryMs } as const;
        await this.#commit(request, [{ loanId, message, how, reason: "the consumer failed on it" }]);
        return {};
      }
      const slice = await reader.message(reader.queue(topic, message.queueId), message.offset).catch(unlessGone);
      if (slice === null) return {};
      const attempts = Math.max(retry.failures, request.attempts);
      const origin = { topic, instance: "", ...message, attempts, reason: "the consumer gave up on it" };
      const value = { group, origin, consumerId: "", epoch: 0, requestId: "", loanId };
      const result = await tenure.commitThen({ $case: "deadLetter", value }, (applied) => applied, slice.records);
      if (result.kind === "refused") throw errorOf(result);
      return {};
    });
  }

  async #serve<Reply>({ group, topic }: Subject, work: () => Promise<Reply>): Promise<Reply> {
    checkName("group", group);
    checkName("topic", topic);
    if (this.#calls >= MAX_CALLS) throw new OrdoError("LIMIT_EXCEEDED", `${MAX_CALLS} calls of borrowers are waiting`);
    this.#calls++;
    return work().finally(() => this.#calls--);
  }

  /** A client has one backoff for all its messages. One that holds up its key comes again sooner. */
  #withBackoff(subject: Subject, settlement: Settlement): Settlement {
    const { how, message } = settlement;
    const retry = this.#progressOf(subject, message)?.retries.get(message?.offset ?? 0);
    if (how?.$case !== "postponeMs" || !retry || !isOrderly(this.#office.tenure.state, subject, retry.keyHash))
      return settlement;
    return { ...settlement, how: { ...how, value: Math.min(how.value, RETRY_DEFAULTS.orderlyRetryMs) } };
  }

  /** A lender that began before its topic's order was known would lend in no order. */
  async #requireTopic(topic: string): Promise<void> {
    const { tenure } = this.#office;
    if (isDeadLetterTopic(topic) || tenure.state.topics.get(topic) !== undefined) return;
    await tenure.catchUp();
    if (tenure.state.topics.get(topic) === undefined) throw errorOf(tenure.state.topics.notFound(topic));
  }

  /** A group's filter changes once nobody borrows with the old one. Its ordering changes with its settings. */
  #lenderOf(hello: ConsumerHello): Lender {
    const key = keyOf(subscriptionOf(hello));
    const present = this.#lenders.get(key);
    const conflict = present && conflictOf(hello, present.seat.hello);
    if (present !== undefined && conflict === null) return present;
    checkHello(this.#office, hello);
    this.filters.check(hello, "borrower");
    if (present !== undefined && present.seat.hello.terms?.ordering === hello.terms?.ordering) {
      // The present lender's filter may not be in the log yet, where `filters` would have seen it.
      const live = this.#office.context.clock.now() - present.seat.heardAtMs < SURELY_LIVE_MS;
      if (live) throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} refuses this consumer: ${conflict}`);
    }
    present?.close();
    const lender = new Lender(this.#office, hello, () => this.#lenders.delete(key));
    this.#lenders.set(key, lender);
    return lender;
  }

  /** The answer to the first request was lost. The loan's term begins anew. */
  async #repeat(request: BorrowRequest): Promise<Borrowed[]> {
    const { reader } = this.#office;
    const { topic, loanId, termMs, renewable } = request;
    const how: Settlement["how"] = { $case: renewable ? "renewMs" : "postponeMs", value: termMs };
    const [messages = []] = await this.#commit(request, [{ loanId, message: undefined, how, reason: "" }]);
    const borrowed: Borrowed[] = [];
    for (const message of messages) {
      const { queueId, offset } = message;
      const attempt = this.#progressOf(request, message)?.retries.get(offset)?.failures ?? 1;
      const slice = await reader.message(reader.queue(topic, queueId), offset).catch(unlessGone);
      if (slice !== null) borrowed.push({ queueId, delivery: { ...slice, attempt } });
    }
    return borrowed;
  }

  async #commit(subject: Subject, settlements: Settlement[]): Promise<Settled> {
    await this.#office.steward.require("settleLoans");
    return this.#propose(subject, settlements);
  }

  #propose({ group, topic }: Subject, settlements: Settlement[]): Promise<Settled> {
    return this.#office.tenure.commitThen({ $case: "settleLoans", value: { group, topic, settlements } }, (result) =>
      result.kind === "settled" ? result.messages : [],
    );
  }

  #progressOf({ group, topic }: Subject, message: QueueOffset | undefined): Progress | undefined {
    return this.#office.tenure.state.subscriptions.queues({ group, topic, instance: "" })[message?.queueId ?? -1];
  }
}

function checked(settlement: Settlement): Settlement {
  const { loanId, how, message, reason } = settlement;
  checkName("loan id", loanId);
  if (how === undefined) throw invalid("a settlement is empty");
  if (how.$case === "postponeMs" || how.$case === "renewMs") checkTerm(how.value);
  if (how.$case === "giveBack" && message !== undefined) throw invalid("a loan is given back whole");
  return { ...settlement, reason: reason.slice(0, LIMITS.reasonLength) };
}

function checkTerm(termMs: number): void {
  if (termMs > LIMITS.delayMs) throw invalid("a message can be hidden for at most 3 days");
}
