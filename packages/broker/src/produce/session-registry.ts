import { OrdoError, type ProducerConnection, type ProducerHello } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import { checkCapacity } from "../leader/checks.js";
import type { Leadership, LeadershipListener } from "../leader/leadership.js";
import type { NodeContext } from "../node-context.js";

const MAX_SESSIONS = 100_000;
/** No session is opened from here on. One that is open may add its own share, since a seal must not be refused. */
const MAX_SESSION_QUEUES = 1_000_000;
/** How long a producer may be away and still learn what became of its unanswered sends. */
const SESSION_TIMEOUT_MS = 3_600_000;
const SWEEP_EVERY_MS = 60_000;

/** Opens producers' sessions, and closes those that have been without a stream for too long. */
export class ProducerSessions implements LeadershipListener {
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  /** The hello of each stream, with its session's id filled in. */
  readonly #streams = new Set<ProducerHello>();
  /** Counted in sweeps, so that a pause of this process expires nobody. A new leader starts every count afresh. */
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
    if (sessionId === "") {
      checkCapacity("producer sessions", producers.size, MAX_SESSIONS);
      checkCapacity("queues over all producer sessions", producers.queues, MAX_SESSION_QUEUES);
      const opened = this.#context.random.id();
      await this.#leadership.commit({ $case: "openProducer", value: { sessionId: opened } });
      return opened;
    }
    // A deposed leader has not heard of the sessions that its successor opened, and must not call them expired.
    if (!producers.has(sessionId)) await this.#leadership.readBarrier();
    if (!producers.has(sessionId)) throw new OrdoError("SESSION_EXPIRED", "the producer's session has expired");
    return sessionId;
  }

  attach(hello: ProducerHello): void {
    this.#streams.add(hello);
    this.#idleSweeps.delete(hello.sessionId);
  }

  detach(hello: ProducerHello): void {
    this.#streams.delete(hello);
  }

  connections(group: string): ProducerConnection[] {
    const ofGroup = [...this.#streams].filter((hello) => hello.group === group);
    return [...new Map(ofGroup.map((hello) => [hello.sessionId, hello])).values()];
  }

  onLeadershipEnd(): void {
    this.#sweeper.cancel();
  }

  #sweep(): void {
    const present = new Set([...this.#streams].map(({ sessionId }) => sessionId));
    const absent = this.#leadership.state.producers.ids().filter((id) => !present.has(id));
    this.#idleSweeps = new Map(absent.map((id) => [id, (this.#idleSweeps.get(id) ?? 0) + 1]));
    const sessionIds = absent.filter((id) => (this.#idleSweeps.get(id) ?? 0) * SWEEP_EVERY_MS > SESSION_TIMEOUT_MS);
    if (sessionIds.length > 0) this.#leadership.propose({ $case: "closeProducers", value: { sessionIds } }, () => {});
  }
}
