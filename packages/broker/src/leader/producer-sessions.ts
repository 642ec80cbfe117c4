import { every, OrdoError, type ProducerConnection, type ProducerHello, type Timer } from "@ordomq/protocol";
import type { Context } from "../context.js";
import { checkCapacity } from "./checks.js";
import type { Tenant, Tenure } from "./tenure.js";

const MAX_SESSIONS = 100_000;
/** No session is opened from here on. One that is open may add its own share, since a seal must not be refused. */
const MAX_LANES = 1_000_000;
/** How long a producer may be away and still learn what became of its unanswered sends. */
const SESSION_TIMEOUT_MS = 3_600_000;
const SWEEP_EVERY_MS = 60_000;

/** Opens producers' sessions, and closes those that have been without a stream for too long. */
export class ProducerSessions implements Tenant {
  readonly #context: Context;
  readonly #tenure: Tenure;
  /** The hello of each stream, with its session's id filled in. */
  readonly #streams = new Set<ProducerHello>();
  /** Counted in sweeps, so that a pause of this process expires nobody. A new leader starts every count afresh. */
  #absences = new Map<string, number>();
  readonly #sweeper: Timer;

  constructor(context: Context, tenure: Tenure) {
    this.#context = context;
    this.#tenure = tenure;
    this.#sweeper = every(context.clock, SWEEP_EVERY_MS, () => this.#sweep());
    tenure.admit(this);
  }

  /** Resolves with the id of a new session, or with `sessionId` if that one still exists. */
  async open(sessionId: string): Promise<string> {
    const { producers } = this.#tenure.state;
    if (sessionId === "") {
      checkCapacity("producer sessions", producers.size, MAX_SESSIONS);
      checkCapacity("queues over all producer sessions", producers.lanes, MAX_LANES);
      const opened = this.#context.random.id();
      await this.#tenure.commit({ $case: "openProducer", value: { sessionId: opened } });
      return opened;
    }
    // A deposed leader has not heard of the sessions that its successor opened, and must not call them expired.
    if (!producers.has(sessionId)) await this.#tenure.catchUp();
    if (!producers.has(sessionId)) throw new OrdoError("SESSION_EXPIRED", "the producer's session has expired");
    return sessionId;
  }

  attach(hello: ProducerHello): void {
    this.#streams.add(hello);
    this.#absences.delete(hello.sessionId);
  }

  detach(hello: ProducerHello): void {
    this.#streams.delete(hello);
  }

  connections(group: string): ProducerConnection[] {
    const ofGroup = [...this.#streams].filter((hello) => hello.group === group);
    return [...new Map(ofGroup.map((hello) => [hello.sessionId, hello])).values()];
  }

  onTenureEnd(): void {
    this.#sweeper.cancel();
  }

  #sweep(): void {
    const present = new Set([...this.#streams].map(({ sessionId }) => sessionId));
    const absent = this.#tenure.state.producers.ids().filter((id) => !present.has(id));
    this.#absences = new Map(absent.map((id) => [id, (this.#absences.get(id) ?? 0) + 1]));
    const sessionIds = absent.filter((id) => (this.#absences.get(id) ?? 0) * SWEEP_EVERY_MS > SESSION_TIMEOUT_MS);
    if (sessionIds.length > 0) this.#tenure.propose({ $case: "closeProducers", value: { sessionIds } }, () => {});
  }
}
