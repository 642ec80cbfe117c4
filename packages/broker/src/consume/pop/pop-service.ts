/** Handles the RPCs of POP consumption on the leader. */
import {
  checkName,
  compileFilter,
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
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { hasReceipt } from "../../state/in-flight-messages.js";
import { attemptsOf, type MessageState } from "../../state/message-state.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import { keyOf } from "../../state/subscriptions.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import { originIn, readMessage } from "../dispatch/read-message.js";
import { isOrderly, maxAttemptsOf } from "../dispatch/retry-limit.js";
import { conflictOf, groupConflict } from "../membership/conflicts.js";
import type { FilterGuard } from "../membership/filter-guard.js";
import { type GroupCoordinator, RECENTLY_HEARD_MS } from "../membership/group-coordinator.js";
import { requireTopic } from "../membership/subscribe.js";
import { AckOrder } from "./ack-order.js";
import { type GroupTopic, popAttempter, popOptions, popSubscriptionName } from "./group-config.js";
import { POP_CONSUMER_ID, PopSubscription } from "./pop-subscription.js";

/** Long polls are kept short, because the leader cannot tell when a receiver has gone away. */
const MAX_WAIT_MS = 1000;
const MAX_CALLS = 20_000;

/** For each update, the messages on which it took effect. */
type UpdatedMessages = readonly (readonly QueueOffset[])[];

/**
 * Answers the calls of POP receivers: receive, ack, change invisible time, and dead-letter. As in RocketMQ's POP and in
 * SQS, a receiver has no session and owns no queue. Each message that it gets is invisible to the others for a time.
 */
export class PopService {
  readonly #leader: LeaderContext;
  readonly #coordinator: GroupCoordinator;
  readonly #filters: FilterGuard;
  readonly #logFormat: LogFormatGate;
  readonly #subscriptions = new Map<string, PopSubscription>();
  readonly #ackOrder: AckOrder;
  #calls = 0;

  constructor(leader: LeaderContext, coordinator: GroupCoordinator, filters: FilterGuard, logFormat: LogFormatGate) {
    this.#leader = leader;
    this.#coordinator = coordinator;
    this.#filters = filters;
    this.#logFormat = logFormat;
    this.#ackOrder = new AckOrder(leader.context.clock, leader.leadership.state);
  }

  receive(request: Omit<ReceiveRequest, "header">): Promise<ReceiveReply> {
    const { receiptId, invisibleMs, maxMessages, waitMs } = request;
    return this.#serve(request, async () => {
      checkName("receipt id", receiptId);
      checkInvisibleTime(invisibleMs);
      if (maxMessages < 1 || maxMessages > LIMITS.popMessages)
        throw invalid(`a receive asks for 1 to ${LIMITS.popMessages} messages, not ${maxMessages}`);
      // A subscription that began before the topic's order was known would deliver in no order.
      await requireTopic(this.#leader.leadership, request.topic);
      const subscription = this.#subscriptionFor(request);
      this.#filters.onReceive(subscription.connection.spec);
      const result = await subscription.receive({ ...request, waitMs: Math.min(waitMs, MAX_WAIT_MS) });
      const messages = result === "repeat" ? await this.#repeat(request) : result;
      return { messages, unreadable: subscription.unreadable };
    });
  }

  updateInFlight(request: Omit<UpdateInFlightRequest, "header">): Promise<UpdateInFlightReply> {
    return this.#serve(request, async () => {
      if (request.updates.length > LIMITS.popMessages)
        throw new OrdoError("LIMIT_EXCEEDED", `a call may hold at most ${LIMITS.popMessages} updates`);
      const updates = request.updates
        .map(validated)
        .map((update) => (request.backoff ? this.#withBackoff(request, update) : update));
      const isAckedAlready = ({ action, message }: InFlightUpdate): boolean =>
        action?.$case === "acknowledge" &&
        this.#queueOf(request, message)?.needsDelivery(message?.offset ?? 0) === false;
      const commit = async (admitted: InFlightUpdate[]): Promise<InFlightUpdate[]> => {
        const messages = await this.#propose(request, admitted);
        return admitted.filter((_, i) => (messages[i]?.length ?? 0) > 0);
      };
      await this.#logFormat.require("updateInFlight");
      const effective = new Set(await this.#ackOrder.admit(request, updates, commit));
      return { accepted: updates.map((update) => effective.has(update) || isAckedAlready(update)) };
    });
  }

  /** Does nothing if the message has been redelivered or acknowledged meanwhile. */
  deadLetter(request: Omit<DeadLetterInFlightRequest, "header">): Promise<DeadLetterInFlightReply> {
    const { leadership, reader } = this.#leader;
    const { group, topic, receiptId, message } = request;
    return this.#serve(request, async () => {
      await leadership.readBarrier();
      const state = this.#stateOf(request, message);
      if (message === undefined || !hasReceipt(state, receiptId)) return {};
      if (isDeadLetterTopic(topic)) {
        // A dead letter is never dead-lettered again. It is redelivered, ahead of the messages that must follow it.
        const action = { $case: "release", value: true } as const;
        await this.#commit(request, [validated({ receiptId, message: undefined, action, reason: "" })]);
        return {};
      }
      if (maxAttemptsOf(leadership.state, popAttempter(leadership.state, request), state.keyHash) === Infinity) {
        // The client has run out of attempts, but the consumer group has no retry limit. So the message is retried, and
        // goes on blocking its key.
        const action = { $case: "postponeMs", value: RETRY_DEFAULTS.orderlyRetryMs } as const;
        await this.#commit(request, [{ receiptId, message, action, reason: "the consumer failed on it" }]);
        return {};
      }
      const slice = await readMessage(reader, popSubscriptionName(request), message).catch(nullIfDeleted);
      if (slice === null) return {};
      const attempts = Math.max(state.attempts, request.attempts);
      const origin = {
        topic,
        instance: "",
        ...message,
        attempts,
        reason: "the consumer gave up on it",
        ...originIn(slice),
      };
      const value = { group, origin, consumerId: "", epoch: 0, requestId: "", receiptId };
      const result = await leadership.commitThen({ $case: "deadLetter", value }, (applied) => applied, slice.records);
      if (result.kind === "refused") throw errorOf(result);
      return {};
    });
  }

  async #serve<Reply>({ group, topic }: GroupTopic, work: () => Promise<Reply>): Promise<Reply> {
    checkName("group", group);
    checkName("topic", topic);
    if (this.#calls >= MAX_CALLS)
      throw new OrdoError("LIMIT_EXCEEDED", `${MAX_CALLS} calls of POP receivers are waiting`);
    this.#calls++;
    return work().finally(() => this.#calls--);
  }

  /**
   * Shortens the backoff of an orderly message, because it blocks its key. A client uses one backoff for all messages.
   */
  #withBackoff(groupTopic: GroupTopic, update: InFlightUpdate): InFlightUpdate {
    const { action, message } = update;
    const state = this.#stateOf(groupTopic, message);
    if (action?.$case !== "postponeMs" || !state) return update;
    const { leadership } = this.#leader;
    if (!isOrderly(leadership.state, popAttempter(leadership.state, groupTopic), state.keyHash)) return update;
    return { ...update, action: { ...action, value: Math.min(action.value, RETRY_DEFAULTS.orderlyRetryMs) } };
  }

  /**
   * Finds the request's subscription, or opens one. A subscription is replaced when the consumer group's ordering has
   * changed, or when the request has another filter and nobody receives with the old one.
   */
  #subscriptionFor(request: Omit<ReceiveRequest, "header">): PopSubscription {
    const name = popSubscriptionName(request);
    const options = popOptions(this.#leader.leadership.state, request);
    const spec = { ...name, consumerId: POP_CONSUMER_ID, options, queueIds: [] };
    const key = keyOf(name);
    const present = this.#subscriptions.get(key);
    const conflict = present === undefined ? null : conflictOf(spec, present.connection.spec);
    if (present !== undefined && conflict === null) return present;
    // An invalid filter must be refused before the present subscription is closed.
    compileFilter(options.filter);
    this.#filters.check(spec, "pop");
    if (conflict !== null && present?.connection.spec.options.ordering === options.ordering) {
      // The filter guard sees only filters that are in the log, and the present subscription's may not be there yet.
      const live = this.#leader.context.clock.now() - present.connection.lastHeardAtMs < RECENTLY_HEARD_MS;
      if (live) throw groupConflict(spec.group, conflict);
    }
    present?.close();
    const forget = (): void => void this.#subscriptions.delete(key);
    const subscription = new PopSubscription(this.#leader, this.#coordinator, this.#logFormat, spec, forget);
    this.#subscriptions.set(key, subscription);
    return subscription;
  }

  /** Answers a repeated receive, whose first reply was lost, with the same messages. Their invisible time restarts. */
  async #repeat(request: Omit<ReceiveRequest, "header">): Promise<PopMessage[]> {
    const { reader } = this.#leader;
    const { receiptId, invisibleMs, renewable } = request;
    const action: InFlightUpdate["action"] = { $case: renewable ? "renewMs" : "postponeMs", value: invisibleMs };
    const [messages = []] = await this.#commit(request, [{ receiptId, message: undefined, action, reason: "" }]);
    const received: PopMessage[] = [];
    for (const message of messages) {
      const { queueId, offset } = message;
      const state = this.#stateOf(request, message);
      const attempt = state === undefined ? 1 : attemptsOf(state);
      const slice = await readMessage(reader, popSubscriptionName(request), message).catch(nullIfDeleted);
      const redriven = reader.state.subscriptions.queues({ ...request, instance: "" })[queueId]?.isRedriven(offset);
      if (slice !== null) received.push({ queueId, delivery: { ...slice, attempt, redriven: redriven === true } });
    }
    return received;
  }

  async #commit(groupTopic: GroupTopic, updates: InFlightUpdate[]): Promise<UpdatedMessages> {
    await this.#logFormat.require("updateInFlight");
    return this.#propose(groupTopic, updates);
  }

  #propose({ group, topic }: GroupTopic, updates: InFlightUpdate[]): Promise<UpdatedMessages> {
    return this.#leader.leadership.commitThen(
      { $case: "updateInFlight", value: { group, topic, updates } },
      (result) => (result.kind === "updated" ? result.messages : []),
    );
  }

  #queueOf(groupTopic: GroupTopic, message: QueueOffset | undefined): QueueConsumeState | undefined {
    return this.#leader.leadership.state.subscriptions.queues(popSubscriptionName(groupTopic))[message?.queueId ?? -1];
  }

  #stateOf(groupTopic: GroupTopic, message: QueueOffset | undefined): MessageState | undefined {
    return this.#queueOf(groupTopic, message)?.pending.get(message?.offset ?? 0);
  }
}

function validated(update: InFlightUpdate): InFlightUpdate {
  const { receiptId, action, message, reason } = update;
  checkName("receipt id", receiptId);
  if (action === undefined) throw invalid("an update of an in-flight message has no action");
  if (action.$case === "postponeMs" || action.$case === "renewMs") checkInvisibleTime(action.value);
  if (action.$case === "release" && message !== undefined) throw invalid("a receipt's messages are released together");
  return { ...update, reason: reason.slice(0, LIMITS.reasonLength) };
}

function checkInvisibleTime(invisibleMs: number): void {
  if (invisibleMs > LIMITS.delayMs) throw invalid("a message can be hidden for at most 3 days");
}
