/**
 * The forwarding producer's session with one broker group. It opens the session when there is work, resumes it under
 * each new leader, lets the queues' senders take turns on it, and passes the leader's transaction checks on.
 */
import {
  type ClassicProducers,
  isTransient,
  OrdoError,
  type TargetQueue,
  toOrdoError,
  type TransactionCheck,
} from "@ordomq/protocol";
import { retryDelayMs } from "@ordomq/routing";
import { type Clock, coalesced, Condition, every, type Timer } from "@ordomq/runtime";
import type { AppendResult, ProducerListener, ProducerSession } from "../../produce/producer-session.js";
import type { ForwardingBrokerApi } from "./forwarding-broker-api.js";
import type { PendingSend } from "./pending-send.js";
import { QueueSender, type QueueSenderHost, type RouteListener } from "./queue-sender.js";

/** The leader sends no transaction check to a producer that has been silent for 2.5 s. */
const HEARTBEAT_EVERY_MS = 1000;
const END_TIMEOUT_MS = 1000;

/** The topics whose transaction checks a front end can answer. */
export interface CheckSubscription {
  readonly topics: readonly string[];
  /** Passes a check on to a client, which answers with a decision of its own. It must not reject. */
  readonly onCheck: (check: TransactionCheck) => Promise<void>;
}

/** The producer groups of classic clients whose transaction checks a front end can answer. */
export interface ClassicCheckSubscription extends Pick<CheckSubscription, "onCheck"> {
  readonly producers: readonly ClassicProducers[];
}

export interface SessionOptions {
  /** The producer's name at the leaders. */
  readonly instance: string;
  /** The brokers keep every queue that a session has used, so a session that has used this many is replaced. */
  readonly queuesPerSession: number;
}

export class BrokerGroupProducer implements QueueSenderHost {
  readonly #clock: Clock;
  readonly #api: ForwardingBrokerApi;
  readonly #routes: RouteListener;
  readonly #options: SessionOptions;
  readonly #senders = new Map<string, QueueSender>();
  /** The senders that may have something to transmit, in the order of their turns. */
  readonly #due = new Set<QueueSender>();
  readonly #scheduleFlush: () => void;
  readonly #heartbeats: Timer;
  readonly #disconnects: Condition;
  /** Set from when the session is requested until it is lost. Events for any other listener are stale. */
  #listener: ProducerListener | null = null;
  #session: ProducerSession | null = null;
  #sessionId = "";
  #usedQueues = 0;
  #checks: CheckSubscription | null = null;
  #classicChecks: ClassicCheckSubscription | null = null;
  #outage: { readonly sinceMs: number; readonly error: OrdoError | null } | null = null;
  #retryTimer: Timer | null = null;
  #closed = false;

  constructor(clock: Clock, api: ForwardingBrokerApi, routes: RouteListener, options: SessionOptions) {
    this.#clock = clock;
    this.#api = api;
    this.#routes = routes;
    this.#options = options;
    this.#scheduleFlush = coalesced(clock, () => this.#flush());
    this.#heartbeats = every(clock, HEARTBEAT_EVERY_MS, () => this.#useSession(() => {}));
    this.#disconnects = new Condition(clock);
  }

  get brokerName(): string {
    return this.#api.brokerName;
  }

  get problem(): string {
    const error = this.#outage?.error ?? null;
    return error?.code === "DEADLINE_EXCEEDED" ? error.message : this.#api.problemAfter(error);
  }

  enqueue(queue: TargetQueue, send: PendingSend): void {
    const key = keyOf(queue);
    let sender = this.#senders.get(key);
    if (sender === undefined) this.#senders.set(key, (sender = new QueueSender(queue, this, this.#routes)));
    sender.enqueue(send);
  }

  schedule(sender: QueueSender): void {
    this.#due.add(sender);
    this.#scheduleFlush();
  }

  /** While `checks` lists any topic, the session stays open even with nothing to send. */
  answerChecks(checks: CheckSubscription): void {
    this.#checks = checks;
    this.#announceChecks();
  }

  answerClassicChecks(checks: ClassicCheckSubscription): void {
    this.#classicChecks = checks;
    this.#announceChecks();
  }

  /** Ends the session at the broker group too, if its leader is reachable. Otherwise the session expires there. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#heartbeats.cancel();
    this.#retryTimer?.cancel();
    this.#useSession((session) => session.end());
    await this.#disconnects.until(() => this.#session === null, END_TIMEOUT_MS);
    this.#disconnect(null);
  }

  get #answersChecks(): boolean {
    return (this.#checks?.topics.length ?? 0) + (this.#classicChecks?.producers.length ?? 0) > 0;
  }

  #announceChecks(): void {
    const checks = { topics: [...(this.#checks?.topics ?? [])], classic: [...(this.#classicChecks?.producers ?? [])] };
    this.#useSession((session) => session.answerChecksFor(checks));
    this.#scheduleFlush();
  }

  #flush(): void {
    if (this.#closed) return;
    if (this.#session !== null) return this.#useSession((session) => this.#transmit(session));
    if (this.#listener !== null || this.#retryTimer !== null) return;
    for (const sender of this.#due) if (sender.idle) this.#unschedule(sender);
    if (this.#due.size > 0 || this.#answersChecks) void this.#connect();
  }

  #transmit(session: ProducerSession): void {
    const unlessLost =
      (done: (result: AppendResult) => void) =>
      (result: AppendResult): void => {
        if (session !== this.#session) return;
        if (result.refusal?.code !== "SESSION_EXPIRED") return done(result);
        this.#disconnect(new OrdoError("SESSION_EXPIRED", result.refusal.message));
      };
    const guardedSession: Parameters<QueueSender["transmit"]>[0] = {
      maxBodyBytes: session.maxBodyBytes,
      append: (batch, done) => session.append(batch, unlessLost(done)),
      fence: (fence, done) => session.fence(fence, unlessLost(done)),
    };
    const exhausted = this.#usedQueues >= this.#options.queuesPerSession;
    for (const sender of this.#due) {
      if (session !== this.#session || session.mustWait) return;
      const wasUsed = sender.used;
      this.#due.delete(sender);
      if (sender.transmit(guardedSession, !exhausted)) this.#due.add(sender);
      else if (sender.idle) this.#unschedule(sender);
      if (sender.used && !wasUsed) this.#usedQueues++;
    }
    if (exhausted && ![...this.#senders.values()].some(({ unresolved }) => unresolved)) this.#replaceSession(session);
  }

  async #connect(): Promise<void> {
    const listener: ProducerListener = {
      congested: false,
      // The front end checks the rights of the client that it asks.
      mayPublish: () => true,
      onCheck: (check) => void this.#answer(listener, check),
      onKeepalive: () => {},
      onCapacity: this.#scheduleFlush,
      onClosed: (error): void => {
        if (listener === this.#listener) this.#disconnect(error);
      },
    };
    this.#listener = listener;
    const { instance } = this.#options;
    const options = { sessionId: this.#sessionId, group: "", instance, answersChecks: true, forwards: true };
    const session = await this.#api.openProducer(options, listener).catch(toOrdoError);
    if (session instanceof OrdoError) return listener.onClosed(session);
    if (listener !== this.#listener) return session.disconnect();
    this.#session = session;
    this.#sessionId = session.sessionId;
    this.#outage = null;
    if (this.#answersChecks) this.#announceChecks();
    this.#scheduleFlush();
  }

  /** Runs `action` if a session is open. A session that throws has lost its leader. */
  #useSession(action: (session: ProducerSession) => void): void {
    const session = this.#session;
    if (session === null) return;
    try {
      session.heartbeat();
      action(session);
    } catch (error) {
      if (session === this.#session) this.#disconnect(toOrdoError(error));
    }
  }

  #disconnect(error: OrdoError | null): void {
    this.#session?.disconnect();
    this.#session = this.#listener = null;
    this.#disconnects.notifyAll();
    if (this.#closed) return;
    if (error?.code === "SESSION_EXPIRED") [this.#sessionId, this.#usedQueues] = ["", 0];
    for (const sender of this.#senders.values()) {
      sender.onDisconnected();
      if (error?.code === "SESSION_EXPIRED") sender.onSessionExpired(error);
      else if (error !== null && !isTransient(error) && error.code !== "DEADLINE_EXCEEDED") sender.refuseWaiting(error);
      if (sender.idle) this.#unschedule(sender);
      else this.#due.add(sender);
    }
    this.#outage = { sinceMs: this.#outage?.sinceMs ?? this.#clock.now(), error };
    this.#retryTimer = this.#clock.after(retryDelayMs(this.#clock.now() - this.#outage.sinceMs), () => {
      this.#retryTimer = null;
      this.#flush();
    });
  }

  /** Call this only when no batch is unresolved, so that no send depends on the old session. */
  #replaceSession(session: ProducerSession): void {
    session.end();
    this.#session = null;
    [this.#sessionId, this.#usedQueues] = ["", 0];
    for (const sender of this.#senders.values()) sender.onNewSession();
    this.#disconnect(null);
  }

  /** Removes an idle sender from the schedule, and drops it if it has used no sequence numbers in this session. */
  #unschedule(sender: QueueSender): void {
    this.#due.delete(sender);
    if (!sender.used) this.#senders.delete(keyOf(sender.queue));
  }

  async #answer(listener: ProducerListener, check: TransactionCheck): Promise<void> {
    await (check.classicGroup === undefined ? this.#checks : this.#classicChecks)?.onCheck(check);
    // A check's id means something only to the leader that sent it, and only until a disconnect.
    if (listener === this.#listener && !this.#closed) this.#useSession((session) => session.finishCheck(check.id));
  }
}

function keyOf({ topic, queueMapId, queueId }: TargetQueue): string {
  return `${topic}/${queueMapId}/${queueId}`;
}
