/**
 * Handles ReceiveMessage: one long poll, served by short receive requests to the leaders of the topic's broker groups.
 */
import type { BrokerGroup } from "@ordomq/client";
import {
  asBuffer,
  type Borrowed,
  type BorrowRequest,
  BrokerDefinition,
  decodeRecord,
  LIMITS,
  OrdoError,
  systemClock,
  systemRandomness,
} from "@ordomq/protocol";
import { type Account, invisibleMs, settle } from "./account.js";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { filterOf } from "./filters.js";
import { formatHandle, LOAN_KIND } from "./handle.js";
import { consumes } from "./needs.js";
import { toMessage } from "./outgoing.js";
import { LEASE_MS } from "./renewals.js";
import { Code, type Message, type ReceiveMessageRequest } from "./schema.js";
import { Refusal } from "./status.js";
import { fromMs, toMs } from "./time.js";

const USUAL_POLL_MS = 20_000;
/**
 * How long one request waits at a leader: enough to read what is there, and short enough to notice a cancelled call.
 */
const WAIT_MS = { least: 200, most: 1000 } as const;
/** The last request to a leader must be answered before the client's deadline. */
const LAST_QUESTION_MS = 700;
/** How long one of several broker groups may keep a consumer from the others. */
const PATIENCE_MS = 1200;
/** An application that changes its own filter conflicts with its old filter for a moment. */
const CONFLICT_GRACE_MS = 2500;
const UNDELIVERABLE_RETRY_MS = 10_000;
const TIDYING_MS = 5000;

type Question = Omit<BorrowRequest, "greeting" | "waitMs">;

/** Resolves with the messages as soon as there are any, and with none when the polling time is over. */
export async function receiveMessage(
  context: Context,
  caller: Caller,
  request: ReceiveMessageRequest,
): Promise<Message[]> {
  const { clients } = context;
  const { messageQueue, batchSize, autoRenew: renewable, attemptId, longPollingTimeout } = request;
  if (batchSize < 1) throw new Refusal(Code.BAD_REQUEST, `a batch has at least 1 message, not ${batchSize}`);
  const pollMs = longPollingTimeout === undefined ? USUAL_POLL_MS : toMs(longPollingTimeout);
  if (pollMs < 0) throw new Refusal(Code.ILLEGAL_POLLING_TIME, "the polling time is negative");
  const question = {
    group: caller.group(request.group),
    topic: caller.topic(messageQueue?.topic),
    filter: filterOf(request.filterExpression),
    // A client that got no answer asks again with the same attempt id, and is then given the same messages.
    loanId: LOAN_KIND[renewable ? "renewable" : "fixed"] + caller.own(attemptId || systemRandomness.id()),
    termMs: renewable ? LEASE_MS : invisibleMs(request.invisibleDuration),
    renewable,
    // Go's simple consumer hides a refused ack, so its application cannot stop at a message that failed.
    onePerKey: caller.language === "GO",
    maxMessages: Math.min(batchSize, LIMITS.loanMessages),
  };
  const { group, topic, loanId } = question;
  const named = messageQueue?.broker?.name ?? "";
  if (renewable) clients.of(caller).renewals.onPoll({ brokerName: named, group, topic }, caller.peer);
  const sources = await sourcesOf(context, caller, question, named);
  const { brokerName, borrowed } = await poll(context, caller, sources, question, pollMs);
  if (borrowed.length === 0) return [];
  const account = { brokerName, group, topic };
  // The caller may have lost its rights while it waited.
  const objection = caller.pass.objection(consumes(caller, { group: request.group, topic: messageQueue?.topic }));
  if (objection !== null) {
    await giveBack(context, account, loanId);
    throw objection;
  }
  const messages = await Promise.all(
    borrowed.map((each) => translate(context, caller, request, account, question, each)),
  );
  if (renewable && !caller.gone) clients.of(caller).onLent(account, loanId, borrowed.length, caller.peer);
  // A client that sent an attempt id may have the same messages through another node by now, so they stay in flight.
  if (caller.gone && !attemptId) await giveBack(context, account, loanId);
  return messages.flat();
}

async function giveBack({ backend }: Context, account: Account, loanId: string): Promise<void> {
  await settle(backend, account, [{ loanId, how: { $case: "giveBack", value: true } }], systemClock.now() + TIDYING_MS);
}

/** A push consumer polls each broker group separately. A simple consumer has one poll, which must cover them all. */
async function sourcesOf(
  { backend }: Context,
  caller: Caller,
  { topic, renewable }: Question,
  named: string,
): Promise<BrokerGroup[]> {
  if (renewable) return [await backend.group(named)];
  const { shards } = await backend.topic(topic, caller.deadlineAtMs);
  const names = shards.map(({ brokerName }) => brokerName);
  const first = Math.max(0, names.indexOf(named));
  return [...names.slice(first), ...names.slice(0, first)].map((name) => backend.cluster.directory.group(name));
}

async function poll(
  { backend }: Context,
  caller: Caller,
  sources: readonly BrokerGroup[],
  question: Question,
  pollMs: number,
): Promise<{ brokerName: string; borrowed: Borrowed[] }> {
  const { clock, lifetime, topics } = backend.cluster;
  const startedAtMs = clock.now();
  const alone = sources.length === 1;
  /** The error of the last request to each broker group, if it failed. */
  const failures = new Map<BrokerGroup, OrdoError>();
  const inConflict = (): boolean => [...failures.values()].some(({ code }) => code === "GROUP_CONFLICT");
  for (let turn = 0; !caller.gone && (turn === 0 || caller.leftMs > LAST_QUESTION_MS); turn++) {
    const source = sources[turn % sources.length];
    const leftMs = startedAtMs + (inConflict() ? CONFLICT_GRACE_MS : pollMs) - clock.now();
    if (source === undefined || (leftMs <= 0 && turn >= sources.length)) break;
    const wantedMs = alone ? Math.min(WAIT_MS.most, leftMs, caller.leftMs - LAST_QUESTION_MS) : 0;
    const request = { ...question, greeting: source.greeting, waitMs: Math.ceil(Math.max(WAIT_MS.least, wantedMs)) };
    const deadlineAtMs = Math.min(caller.deadlineAtMs, alone ? Infinity : clock.now() + PATIENCE_MS);
    try {
      const { messages } = await source.call(BrokerDefinition.methods.borrow, request, deadlineAtMs);
      if (messages.length > 0) return { brokerName: source.name, borrowed: messages };
      failures.delete(source);
    } catch (error) {
      if (!(error instanceof OrdoError)) throw error;
      if (error.code === "TOPIC_NOT_FOUND") topics.forget(question.topic);
      if (error.code === "GROUP_CONFLICT") await lifetime.pause(WAIT_MS.least);
      else if (error.code !== "DEADLINE_EXCEEDED") throw error;
      failures.set(source, error);
    }
  }
  for (const error of failures.values())
    if (failures.size === sources.length || error.code === "GROUP_CONFLICT") throw error;
  return { brokerName: "", borrowed: [] };
}

/**
 * A message that is too large for the client has been delivered alone. It counts as failed, and in the end becomes a
 * dead letter.
 */
async function translate(
  { backend, log }: Context,
  caller: Caller,
  { messageQueue }: ReceiveMessageRequest,
  account: Account,
  { loanId, termMs }: Question,
  { queueId, delivery }: Borrowed,
): Promise<Message[]> {
  if (delivery === undefined) return [];
  const { firstOffset: offset, storedAtMs, attempt, origin } = delivery;
  const record = asBuffer(delivery.records);
  const messageId = (): string => decodeRecord(record, 0).messageId;
  const place = { queueId, offset };
  const message = await toMessage(record, messageQueue?.topic, caller.dialect, {
    receiptHandle: formatHandle({ brokerName: account.brokerName, loanId, message: place }),
    queueId,
    queueOffset: offset,
    storeTimestamp: fromMs(storedAtMs),
    storeHost: account.brokerName,
    deliveryAttempt: attempt,
    invisibleDuration: fromMs(termMs),
    deadLetterQueue: origin && { topic: caller.nameOf(origin.topic, messageQueue?.topic), messageId: messageId() },
  });
  if (message !== null) return [message];
  const reason = "too large for rocketmq-client-nodejs, which takes 4 MiB at most";
  log.warn({ ...account, ...place, messageId: messageId() }, `a message is ${reason}`);
  const how = { $case: "postponeMs", value: UNDELIVERABLE_RETRY_MS } as const;
  await settle(backend, account, [{ loanId, message: place, how, reason }], systemClock.now() + TIDYING_MS);
  return [];
}
