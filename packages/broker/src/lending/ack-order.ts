import { Changes, type Clock, laneOf, type Settlement } from "@ordomq/protocol";
import type { StateMachine } from "../state/state-machine.js";
import type { Subject } from "./terms.js";

/** How long an ack waits for its predecessors. Acks that a client made in order can overtake each other on the way. */
const PATIENCE_MS = 500;

/**
 * Lets a POP ack into the log only behind the acks of the earlier messages in its ordering group.
 *
 * One batch of a simple consumer can hold "paid" and "shipped" of one key. If the consumer failed on "paid" and could
 * acknowledge "shipped", then "paid" would be redelivered alone, and be the last message that it handles.
 */
export class AckOrder {
  readonly #clock: Clock;
  readonly #state: StateMachine;
  readonly #proposals: Changes;
  /** For each message, how many entries that acknowledge it are proposed and not yet applied. */
  readonly #proposed = new Map<string, number>();

  constructor(clock: Clock, state: StateMachine) {
    this.#clock = clock;
    this.#state = state;
    this.#proposals = new Changes(clock);
  }

  /**
   * Passes each update to `commit` as soon as the order allows, and drops those that still wait at the deadline.
   * `commit` must propose before it returns, and resolves with the updates that took effect.
   */
  async admit(
    subject: Subject,
    settlements: readonly Settlement[],
    commit: (admitted: Settlement[]) => Promise<Settlement[]>,
  ): Promise<Settlement[]> {
    const deadlineAtMs = this.#clock.now() + PATIENCE_MS;
    const commits: Promise<Settlement[]>[] = [];
    let waiting = settlements;
    const someMayGo = (): boolean => this.#early(subject, waiting).size < waiting.length;
    while (waiting.length > 0 && (await this.#proposals.until(someMayGo, deadlineAtMs - this.#clock.now()))) {
      const early = this.#early(subject, waiting);
      const admitted = waiting.filter((settlement) => !early.has(settlement));
      const names = namesOf(subject, admitted);
      waiting = [...early];
      this.#count(names, 1);
      const committed = commit(admitted).finally(() => this.#count(names, -1));
      // The commit may fail while other updates still wait. The caller gets that error from `Promise.all` below.
      committed.catch(() => {});
      commits.push(committed);
      this.#proposals.announce();
    }
    return (await Promise.all(commits)).flat();
  }

  /** The acks that must wait, even if all the other updates were to be proposed together now. */
  #early(subject: Subject, settlements: readonly Settlement[]): Set<Settlement> {
    const together = new Set(namesOf(subject, settlements));
    const found = new Map<string, ReadonlySet<number>>();
    const isEarly = ({ loanId, message, how }: Settlement): boolean => {
      if (how?.$case !== "acknowledge" || message === undefined) return false;
      const name = nameOf(subject, loanId, message.queueId);
      const blocked = found.get(name) ?? this.#blocked(subject, loanId, message.queueId, together);
      found.set(name, blocked);
      return blocked.has(message.offset);
    };
    return new Set(settlements.filter(isEarly));
  }

  /** The receipt's offsets that follow, in their ordering group, one whose ack is neither proposed nor in `together`. */
  #blocked(subject: Subject, loanId: string, queueId: number, together: ReadonlySet<string>): Set<number> {
    const { group, topic } = subject;
    const { terms, queues = [] } = this.#state.subscriptions.get({ group, topic, instance: "" }) ?? {};
    const progress = queues[queueId];
    const shutLanes = new Set<number>();
    const blocked = new Set<number>();
    for (const offset of progress?.onLoan(loanId) ?? []) {
      const lane = laneOf(terms?.ordering ?? "concurrent", progress?.retries.get(offset)?.keyHash ?? 0);
      const name = nameOf(subject, loanId, queueId, offset);
      if (shutLanes.has(lane)) blocked.add(offset);
      else if (lane !== 0 && !this.#proposed.has(name) && !together.has(name)) shutLanes.add(lane);
    }
    return blocked;
  }

  #count(names: readonly string[], change: number): void {
    for (const name of names) {
      const count = (this.#proposed.get(name) ?? 0) + change;
      if (count > 0) this.#proposed.set(name, count);
      else this.#proposed.delete(name);
    }
  }
}

/** The names of the messages that these updates acknowledge one by one. */
function namesOf(subject: Subject, settlements: readonly Settlement[]): string[] {
  return settlements.flatMap(({ loanId, message, how }) =>
    how?.$case === "acknowledge" && message !== undefined
      ? nameOf(subject, loanId, message.queueId, message.offset)
      : [],
  );
}

function nameOf({ group, topic }: Subject, loanId: string, queueId?: number, offset?: number): string {
  return `${group}/${topic}/${loanId}/${queueId}/${offset}`;
}
