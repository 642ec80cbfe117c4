import { invalid, OrdoError, type ProducerConnection } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import { checkCapacity } from "../leader/capacity.js";
import type { Leadership, LeadershipListener } from "../leader/leadership.js";
import type { NodeContext } from "../node-context.js";
import { isOutboxSession, topicOfOutboxSession } from "../state/producers.js";
import type { ProducerOptions } from "./producer-session.js";

const MAX_SESSIONS = 100_000;
/**
 * Once all sessions together have used this many queues, no new session is opened. An open session may still add
 * queues, since a fence must never be refused.
 */
const MAX_SESSION_QUEUES = 1_000_000;
/** How long a producer may be away and still learn what became of its unanswered sends. */
const SESSION_TIMEOUT_MS = 3_600_000;
const SWEEP_EVERY_MS = 60_000;

/** Opens producers' sessions, knows which are connected, and closes those that have been disconnected for too long. */
export class ProducerRegistry implements LeadershipListener {
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #connected = new Set<ProducerOptions>();
  /**
   * For how many sweeps each session has been disconnected. Counting sweeps, and not time, means that a pause of this
   * process expires no session. A new leader starts every count at zero.
   */
  #idleSweeps = new Map<string, number>();
  readonly #sweeper: Timer;

  constructor(context: NodeContext, leadership: Leadership) {
    this.#context = context;
    this.#leadership = leadership;
    this.#sweeper = every(context.clock, SWEEP_EVERY_MS, () => this.#sweep());
    leadership.addListener(this);
  }

  /** Resolves with the id of a new session, or with `sessionId` if that one still exists. */
  async open(sessionId: string): Promise<string> {
    const { producers } = this.#leadership.state;
    if (sessionId === "") return this.create(this.#context.random.id());
    if (isOutboxSession(sessionId)) throw invalid("only the brokers use the session of an outbox");
    // A deposed leader has not heard of the sessions that its successor opened, and must not call them expired.
    if (!producers.has(sessionId)) await this.#leadership.readBarrier();
    if (!producers.has(sessionId)) throw new OrdoError("SESSION_EXPIRED", "the producer's session has expired");
    return sessionId;
  }

  /** Opens a session with this id, unless it exists. Resolves with the id. */
  async create(sessionId: string): Promise<string> {
    const { producers } = this.#leadership.state;
    if (producers.has(sessionId)) return sessionId;
    checkCapacity("producer sessions", producers.size, MAX_SESSIONS);
    checkCapacity("queues over all producer sessions", producers.queues, MAX_SESSION_QUEUES);
    await this.#leadership.commit({ $case: "openProducer", value: { sessionId } });
    return sessionId;
  }

  attach(producer: ProducerOptions): void {
    this.#connected.add(producer);
    this.#idleSweeps.delete(producer.sessionId);
  }

  detach(producer: ProducerOptions): void {
    this.#connected.delete(producer);
  }

  connections(group: string): ProducerConnection[] {
    const ofGroup = [...this.#connected].filter((producer) => producer.group === group);
    return [...new Map(ofGroup.map((producer) => [producer.sessionId, producer])).values()];
  }

  onLeadershipEnd(): void {
    this.#sweeper.cancel();
  }

  #sweep(): void {
    const present = new Set([...this.#connected].map(({ sessionId }) => sessionId));
    const { producers, topics } = this.#leadership.state;
    // An outbox may repeat a round after any time, so its session lasts as long as the topic does.
    const isKept = (id: string): boolean => isOutboxSession(id) && topics.get(topicOfOutboxSession(id)) !== undefined;
    const absent = producers.ids().filter((id) => !present.has(id) && !isKept(id));
    this.#idleSweeps = new Map(absent.map((id) => [id, (this.#idleSweeps.get(id) ?? 0) + 1]));
    const sessionIds = absent.filter((id) => (this.#idleSweeps.get(id) ?? 0) * SWEEP_EVERY_MS > SESSION_TIMEOUT_MS);
    if (sessionIds.length > 0) this.#leadership.propose({ $case: "closeProducers", value: { sessionIds } }, () => {});
  }
}
