import {
  checkName,
  type ConsumerHello,
  type DeadLetterInFlightReply,
  type DeadLetterInFlightRequest,
  type InFlightUpdate,
  invalid,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  type PopMessage,
  type QueueOffset,
  type ReceiveReply,
  type ReceiveRequest,
  RETRY_DEFAULTS,
  type UpdateInFlightReply,
  type UpdateInFlightRequest,
} from "@ordomq/protocol";
import type { LeaderServices } from "../../leader-services.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import { keyOf } from "../../state/subscriptions.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import { conflictOf } from "../membership/consumer-registry.js";
import { RECENTLY_HEARD_MS } from "../membership/group-coordinator.js";
import { checkHello, subscriptionOf } from "../membership/subscribe.js";
import { AckOrder } from "./ack-order.js";
import { FilterGuard } from "./filter-guard.js";
import { type GroupTopic, helloOf, isOrderly, maxAttemptsOf } from "./group-config.js";
import { PopSubscription } from "./pop-subscription.js";

/** A caller cannot be seen to go away, so it must keep asking. */
const MAX_WAIT_MS = 1000;
const MAX_CALLS = 20_000;

/** For each settlement, the messages on which it took effect. */
type UpdatedMessages = readonly (readonly QueueOffset[])[];

/** Answers the calls of those who consume without a session. */
export class PopService {
  readonly filters: FilterGuard;
  readonly #leader: LeaderServices;
  readonly #subscriptions = new Map<string, PopSubscription>();
  readonly #ackOrder: AckOrder;
  #calls = 0;

  constructor(leader: LeaderServices) {
    this.#leader = leader;
    this.filters = new FilterGuard(leader.leadership, leader.context.clock);
    this.#ackOrder = new AckOrder(leader.context.clock, leader.leadership.state);
  }

  receive(request: ReceiveRequest): Promise<ReceiveReply> {
    const { receiptId, invisibleMs, maxMessages, waitMs } = request;
    return this.#serve(request, async () => {
      checkName("loan id", receiptId);
      checkInvisibleTime(invisibleMs);
      if (maxMessages < 1 || maxMessages > LIMITS.popMessages)
        throw invalid(`a loan has 1 to ${LIMITS.popMessages} messages, not ${maxMessages}`);
      await this.#requireTopic(request.topic);
      const subscription = this.#subscriptionFor(helloOf(this.#leader.leadership.state, request));
      this.filters.onReceive(subscription.connection.hello);
      const answer = await subscription.receive({ ...request, waitMs: Math.min(waitMs, MAX_WAIT_MS) });
      return { messages: answer === "repeat" ? await this.#repeat(request) : answer };
    });
  }

  updateInFlight(request: UpdateInFlightRequest): Promise<UpdateInFlightReply> {
    return this.#serve(request, async () => {
      if (request.updates.length > LIMITS.popMessages)
        throw new OrdoError("LIMIT_EXCEEDED", `a call may hold at most ${LIMITS.popMessages} settlements`);
      const updates = request.updates
        .map(checked)
        .map((each) => (request.backoff ? this.#withBackoff(request, each) : each));
      const isDone = ({ action, message }: InFlightUpdate): boolean =>
        action?.$case === "acknowledge" &&
        this.#progressOf(request, message)?.needsDelivery(message?.offset ?? 0) === false;
      const commit = async (admitted: InFlightUpdate[]): Promise<InFlightUpdate[]> => {
        const messages = await this.#propose(request, admitted);
        return admitted.filter((_, i) => (messages[i]?.length ?? 0) > 0);
      };
      await this.#leader.features.require("updateInFlight");
      const effective = new Set(await this.#ackOrder.admit(request, updates, commit));
      return { accepted: updates.map((update) => effective.has(update) || isDone(update)) };
    });
  }

  deadLetter(request: DeadLetterInFlightRequest): Promise<DeadLetterInFlightReply> {
    const { leadership, reader } = this.#leader;
    const { group, topic, receiptId, message } = request;
    return this.#serve(request, async () => {
      await leadership.readBarrier();
      const retry = this.#progressOf(request, message)?.pending.get(message?.offset ?? 0);
      if (message === undefined || retry?.receiptId !== receiptId) return {};
      if (isDeadLetterTopic(topic)) {
        // A dead letter does not become one again. It is lent anew, before those that must follow it.
        const action = { $case: "release", value: true } as const;
        await this.#commit(request, [checked({ receiptId, message: undefined, action, reason: "" })]);
        return {};
      }
      if (maxAttemptsOf(leadership.state, request, retry.keyHash) === Infinity) {
        // The borrower has run out of attempts, and the group has not: the message goes on blocking its key.
        const action = { $case: "postponeMs", value: RETRY_DEFAULTS.orderlyRetryMs } as const;
        await this.#commit(request, [{ receiptId, message, action, reason: "the consumer failed on it" }]);
        return {};
      }
      const slice = await reader.message(reader.queue(topic, message.queueId), message.offset).catch(nullIfDeleted);
      if (slice === null) return {};
      const attempts = Math.max(retry.failures, request.attempts);
      const origin = { topic, instance: "", ...message, attempts, reason: "the consumer gave up on it" };
      const value = { group, origin, consumerId: "", epoch: 0, requestId: "", receiptId };
      const result = await leadership.commitThen({ $case: "deadLetter", value }, (applied) => applied, slice.records);
      if (result.kind === "refused") throw errorOf(result);
      return {};
    });
  }

  async #serve<Reply>({ group, topic }: GroupTopic, work: () => Promise<Reply>): Promise<Reply> {
    checkName("group", group);
    checkName("topic", topic);
    if (this.#calls >= MAX_CALLS) throw new OrdoError("LIMIT_EXCEEDED", `${MAX_CALLS} calls of borrowers are waiting`);
    this.#calls++;
    return work().finally(() => this.#calls--);
  }

  /** A client has one backoff for all its messages. One that holds up its key comes again sooner. */
  #withBackoff(groupTopic: GroupTopic, update: InFlightUpdate): InFlightUpdate {
    const { action, message } = update;
    const retry = this.#progressOf(groupTopic, message)?.pending.get(message?.offset ?? 0);
    if (
      action?.$case !== "postponeMs" ||
      !retry ||
      !isOrderly(this.#leader.leadership.state, groupTopic, retry.keyHash)
    )
      return update;
    return { ...update, action: { ...action, value: Math.min(action.value, RETRY_DEFAULTS.orderlyRetryMs) } };
  }

  /** A lender that began before its topic's order was known would lend in no order. */
  async #requireTopic(topic: string): Promise<void> {
    const { leadership } = this.#leader;
    if (isDeadLetterTopic(topic) || leadership.state.topics.get(topic) !== undefined) return;
    await leadership.readBarrier();
    if (leadership.state.topics.get(topic) === undefined) throw errorOf(leadership.state.topics.notFound(topic));
  }

  /** A group's filter changes once nobody borrows with the old one. Its ordering changes with its settings. */
  #subscriptionFor(hello: ConsumerHello): PopSubscription {
    const key = keyOf(subscriptionOf(hello));
    const present = this.#subscriptions.get(key);
    const conflict = present && conflictOf(hello, present.connection.hello);
    if (present !== undefined && conflict === null) return present;
    checkHello(this.#leader, hello);
    this.filters.check(hello, "borrower");
    if (present !== undefined && present.connection.hello.options?.ordering === hello.options?.ordering) {
      // The present lender's filter may not be in the log yet, where `filters` would have seen it.
      const live = this.#leader.context.clock.now() - present.connection.lastHeardAtMs < RECENTLY_HEARD_MS;
      if (live) throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} refuses this consumer: ${conflict}`);
    }
    present?.close();
    const subscription = new PopSubscription(this.#leader, hello, () => this.#subscriptions.delete(key));
    this.#subscriptions.set(key, subscription);
    return subscription;
  }

  /** The answer to the first request was lost. The loan's term begins anew. */
  async #repeat(request: ReceiveRequest): Promise<PopMessage[]> {
    const { reader } = this.#leader;
    const { topic, receiptId, invisibleMs, renewable } = request;
    const action: InFlightUpdate["action"] = { $case: renewable ? "renewMs" : "postponeMs", value: invisibleMs };
    const [messages = []] = await this.#commit(request, [{ receiptId, message: undefined, action, reason: "" }]);
    const received: PopMessage[] = [];
    for (const message of messages) {
      const { queueId, offset } = message;
      const attempt = this.#progressOf(request, message)?.pending.get(offset)?.failures ?? 1;
      const slice = await reader.message(reader.queue(topic, queueId), offset).catch(nullIfDeleted);
      if (slice !== null) received.push({ queueId, delivery: { ...slice, attempt } });
    }
    return received;
  }

  async #commit(groupTopic: GroupTopic, updates: InFlightUpdate[]): Promise<UpdatedMessages> {
    await this.#leader.features.require("updateInFlight");
    return this.#propose(groupTopic, updates);
  }

  #propose({ group, topic }: GroupTopic, updates: InFlightUpdate[]): Promise<UpdatedMessages> {
    return this.#leader.leadership.commitThen(
      { $case: "updateInFlight", value: { group, topic, updates } },
      (result) => (result.kind === "settled" ? result.messages : []),
    );
  }

  #progressOf({ group, topic }: GroupTopic, message: QueueOffset | undefined): QueueConsumeState | undefined {
    return this.#leader.leadership.state.subscriptions.queues({ group, topic, instance: "" })[message?.queueId ?? -1];
  }
}

function checked(update: InFlightUpdate): InFlightUpdate {
  const { receiptId, action, message, reason } = update;
  checkName("loan id", receiptId);
  if (action === undefined) throw invalid("a settlement is empty");
  if (action.$case === "postponeMs" || action.$case === "renewMs") checkInvisibleTime(action.value);
  if (action.$case === "release" && message !== undefined) throw invalid("a loan is given back whole");
  return { ...update, reason: reason.slice(0, LIMITS.reasonLength) };
}

function checkInvisibleTime(invisibleMs: number): void {
  if (invisibleMs > LIMITS.delayMs) throw invalid("a message can be hidden for at most 3 days");
}
