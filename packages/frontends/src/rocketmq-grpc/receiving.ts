/**
 * Handles ReceiveMessage: one long poll, served by short receive requests to the leaders of the topic's broker groups.
 */
import type { ForwardingBrokerApi } from "@ordomq/broker";
import { asBuffer, decodeRecord, LIMITS, OrdoError, type PopMessage, type ReceiveRequest } from "@ordomq/protocol";
import { sleep } from "@ordomq/runtime";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { filterOf } from "./filters.js";
import { toMessage } from "./outgoing.js";
import { consumes } from "./permissions.js";
import { formatHandle, RECEIPT_KIND } from "./receipt-handle.js";
import { PUSH_INVISIBLE_MS } from "./renewals.js";
import { Code, type Message, type ReceiveMessageRequest } from "./schema.js";
import { StatusError } from "./status.js";
import { invisibleMsOf, type SubscriptionRef, updateInFlight } from "./subscription-ref.js";
import { fromMs, toMs } from "./time.js";

const DEFAULT_POLL_MS = 20_000;
/**
 * How long one request waits at a leader: enough to read what is there, and short enough to notice a cancelled call.
 */
const WAIT_MS = { least: 200, most: 1000 } as const;
/** The last request to a leader must be answered before the client's deadline. */
const LAST_REQUEST_MS = 700;
/** How long a poll waits for one broker group before it moves on to the next. */
const SOURCE_TIMEOUT_MS = 1200;
/** An application that changes its own filter conflicts with its old filter for a moment. */
const CONFLICT_GRACE_MS = 2500;
const UNDELIVERABLE_RETRY_MS = 10_000;
const CLEANUP_TIMEOUT_MS = 5000;

type ReceiveQuery = Omit<ReceiveRequest, "header" | "waitMs">;

/**
 * Resolves with the messages as soon as there are any, and with none when the polling time is over. It then rejects
 * instead if there are messages in an archive that cannot be read.
 */
export async function receiveMessage(
  context: GatewayContext,
  caller: Caller,
  request: ReceiveMessageRequest,
): Promise<Message[]> {
  const { clients, random } = context;
  const { messageQueue, batchSize, autoRenew: renewable, attemptId, longPollingTimeout } = request;
  if (batchSize < 1) throw new StatusError(Code.BAD_REQUEST, `a batch has at least 1 message, not ${batchSize}`);
  const pollMs = longPollingTimeout === undefined ? DEFAULT_POLL_MS : toMs(longPollingTimeout);
  if (pollMs < 0) throw new StatusError(Code.ILLEGAL_POLLING_TIME, "the polling time is negative");
  const query = {
    group: caller.group(request.group),
    topic: caller.topic(messageQueue?.topic),
    filter: filterOf(request.filterExpression),
    // A client that got no answer asks again with the same attempt id, and is then given the same messages.
    receiptId: RECEIPT_KIND[renewable ? "renewable" : "fixed"] + caller.scopedId(attemptId || random.id()),
    invisibleMs: renewable ? PUSH_INVISIBLE_MS : invisibleMsOf(request.invisibleDuration),
    renewable,
    // Go's simple consumer hides a refused ack, so its application cannot stop at a message that failed.
    onePerKey: caller.language === "GO",
    maxMessages: Math.min(batchSize, LIMITS.popMessages),
  };
  const { group, topic, receiptId } = query;
  const requestedBrokerName = messageQueue?.broker?.name ?? "";
  if (renewable) clients.of(caller).renewals.onPoll({ brokerName: requestedBrokerName, group, topic }, caller.peer);
  const sources = await sourcesOf(context, caller, query, requestedBrokerName);
  const { brokerName, received } = await poll(context, caller, sources, query, pollMs);
  if (received.length === 0) return [];
  const subscription = { brokerName, group, topic };
  // The caller may have lost its rights while it waited.
  const denial = caller.principal.denial(consumes(caller, { group: request.group, topic: messageQueue?.topic }));
  if (denial !== null) {
    await release(context, subscription, receiptId);
    throw denial;
  }
  const messages = await Promise.all(
    received.map((each) => translate(context, caller, request, subscription, query, each)),
  );
  if (renewable && !caller.cancelled)
    clients.of(caller).onDelivered(subscription, receiptId, received.length, caller.peer);
  // A client that sent an attempt id may have the same messages through another node by now, so they stay in flight.
  if (caller.cancelled && !attemptId) await release(context, subscription, receiptId);
  return messages.flat();
}

/** Makes the messages of a receive visible again at once. */
async function release(
  { clock, cluster }: GatewayContext,
  subscription: SubscriptionRef,
  receiptId: string,
): Promise<void> {
  await updateInFlight(
    cluster,
    subscription,
    [{ receiptId, action: { $case: "release", value: true } }],
    clock.now() + CLEANUP_TIMEOUT_MS,
  );
}

/** A push consumer polls each broker group separately. A simple consumer has one poll, which must cover them all. */
async function sourcesOf(
  { cluster }: GatewayContext,
  caller: Caller,
  { topic, renewable }: ReceiveQuery,
  requestedBrokerName: string,
): Promise<ForwardingBrokerApi[]> {
  if (renewable) return [await cluster.brokerGroup(requestedBrokerName)];
  const groups = await cluster.brokerGroupsOf(topic, caller.deadlineAtMs);
  const first = Math.max(
    0,
    groups.findIndex(({ brokerName }) => brokerName === requestedBrokerName),
  );
  return [...groups.slice(first), ...groups.slice(0, first)];
}

async function poll(
  { clock, cluster }: GatewayContext,
  caller: Caller,
  sources: readonly ForwardingBrokerApi[],
  query: ReceiveQuery,
  pollMs: number,
): Promise<{ brokerName: string; received: PopMessage[] }> {
  const startedAtMs = clock.now();
  const singleSource = sources.length === 1;
  /** The error of the last request to each broker group, if it failed. */
  const failures = new Map<ForwardingBrokerApi, OrdoError>();
  const unreadable = new Map<ForwardingBrokerApi, string | undefined>();
  const inConflict = (): boolean => [...failures.values()].some(({ code }) => code === "GROUP_CONFLICT");
  for (let round = 0; !caller.cancelled && (round === 0 || caller.remainingMs > LAST_REQUEST_MS); round++) {
    const source = sources[round % sources.length];
    const leftMs = startedAtMs + (inConflict() ? CONFLICT_GRACE_MS : pollMs) - clock.now();
    if (source === undefined || (leftMs <= 0 && round >= sources.length)) break;
    const wantedMs = singleSource ? Math.min(WAIT_MS.most, leftMs, caller.remainingMs - LAST_REQUEST_MS) : 0;
    const request = { ...query, waitMs: Math.ceil(Math.max(WAIT_MS.least, wantedMs)) };
    const deadlineAtMs = Math.min(caller.deadlineAtMs, singleSource ? Infinity : clock.now() + SOURCE_TIMEOUT_MS);
    try {
      const reply = await source.receive(request, deadlineAtMs);
      if (reply.messages.length > 0) return { brokerName: source.brokerName, received: reply.messages };
      unreadable.set(source, reply.unreadable);
      failures.delete(source);
    } catch (error) {
      if (!(error instanceof OrdoError)) throw error;
      if (error.code === "TOPIC_NOT_FOUND") cluster.invalidateTopic(query.topic);
      if (error.code === "GROUP_CONFLICT") await sleep(clock, WAIT_MS.least);
      else if (error.code !== "DEADLINE_EXCEEDED") throw error;
      failures.set(source, error);
    }
  }
  for (const error of failures.values())
    if (failures.size === sources.length || error.code === "GROUP_CONFLICT") throw error;
  for (const cause of unreadable.values())
    if (cause !== undefined) throw new OrdoError("UNAVAILABLE", `a queue of ${query.topic} waits, because ${cause}`);
  return { brokerName: "", received: [] };
}

/**
 * Translates one received message. A message that is too large for the client is left out of the answer. It counts as
 * failed, and eventually becomes a dead letter. The leader delivers such a message alone.
 */
async function translate(
  { clock, cluster, log }: GatewayContext,
  caller: Caller,
  { messageQueue }: ReceiveMessageRequest,
  subscription: SubscriptionRef,
  { receiptId, invisibleMs }: ReceiveQuery,
  { queueId, delivery }: PopMessage,
): Promise<Message[]> {
  if (delivery === undefined) return [];
  const { firstOffset: offset, storedAtMs, attempt, origin } = delivery;
  const record = asBuffer(delivery.records);
  const messageId = (): string => decodeRecord(record, 0).messageId;
  const position = { queueId, offset };
  const message = await toMessage(record, messageQueue?.topic, caller.dialect, {
    receiptHandle: formatHandle({ brokerName: subscription.brokerName, receiptId, message: position }),
    queueId,
    queueOffset: offset,
    storeTimestamp: fromMs(storedAtMs),
    storeHost: subscription.brokerName,
    deliveryAttempt: attempt,
    invisibleDuration: fromMs(invisibleMs),
    deadLetterQueue: origin && {
      topic: caller.clientTopicName(origin.topic, messageQueue?.topic),
      messageId: messageId(),
    },
  });
  if (message !== null) return [message];
  const reason = "too large for rocketmq-client-nodejs, which takes 4 MiB at most";
  log.warn({ ...subscription, ...position, messageId: messageId() }, `a message is ${reason}`);
  const action = { $case: "postponeMs", value: UNDELIVERABLE_RETRY_MS } as const;
  await updateInFlight(
    cluster,
    subscription,
    [{ receiptId, message: position, action, reason }],
    clock.now() + CLEANUP_TIMEOUT_MS,
  );
  return [];
}
