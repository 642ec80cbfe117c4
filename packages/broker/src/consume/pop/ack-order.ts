import { type InFlightUpdate, orderingGroupOf } from "@ordomq/protocol";
import { type Clock, Condition } from "@ordomq/runtime";
import type { StateMachine } from "../../state/state-machine.js";
import type { GroupTopic } from "./group-config.js";

/** How long an ack waits for its predecessors. Acks that a client made in order can overtake each other on the way. */
const REORDER_WAIT_MS = 500;

/**
 * Holds a POP ack back until the acks of the earlier messages in its ordering group have been proposed.
 *
 * One batch of a RocketMQ simple consumer can hold the messages "paid" and "shipped" of one key. If the consumer failed
 * on "paid" and could acknowledge "shipped", then "paid" would be redelivered alone, and be handled last.
 */
export class AckOrder {
  readonly #clock: Clock;
  readonly #state: StateMachine;
  readonly #proposals: Condition;
  /** For each message, how many entries that acknowledge it are proposed and not yet applied. */
  readonly #proposed = new Map<string, number>();

  constructor(clock: Clock, state: StateMachine) {
    this.#clock = clock;
    this.#state = state;
    this.#proposals = new Condition(clock);
  }

  /**
   * Passes each update to `commit` as soon as the order allows, and drops those that still wait at the deadline.
   * `commit` must propose before it returns, and resolves with the updates that took effect.
   */
  async admit(
    groupTopic: GroupTopic,
    updates: readonly InFlightUpdate[],
    commit: (admitted: InFlightUpdate[]) => Promise<InFlightUpdate[]>,
  ): Promise<InFlightUpdate[]> {
    const deadlineAtMs = this.#clock.now() + REORDER_WAIT_MS;
    const commits: Promise<InFlightUpdate[]>[] = [];
    let waiting = updates;
    const anyIsReady = (): boolean => this.#early(groupTopic, waiting).size < waiting.length;
    while (waiting.length > 0 && (await this.#proposals.until(anyIsReady, deadlineAtMs - this.#clock.now()))) {
      const early = this.#early(groupTopic, waiting);
      const admitted = waiting.filter((update) => !early.has(update));
      const ids = ackedIdsOf(groupTopic, admitted);
      waiting = [...early];
      this.#count(ids, 1);
      const committed = commit(admitted).finally(() => this.#count(ids, -1));
      // The commit may fail while other updates still wait. The caller gets that error from `Promise.all` below.
      committed.catch(() => {});
      commits.push(committed);
      this.#proposals.notifyAll();
    }
    return (await Promise.all(commits)).flat();
  }

  /** The acks that must wait, even if all the other updates were to be proposed together now. */
  #early(groupTopic: GroupTopic, updates: readonly InFlightUpdate[]): Set<InFlightUpdate> {
    const together = new Set(ackedIdsOf(groupTopic, updates));
    const found = new Map<string, ReadonlySet<number>>();
    const isEarly = ({ receiptId, message, action }: InFlightUpdate): boolean => {
      if (action?.$case !== "acknowledge" || message === undefined) return false;
      const id = idOf(groupTopic, receiptId, message.queueId);
      const blocked = found.get(id) ?? this.#blocked(groupTopic, receiptId, message.queueId, together);
      found.set(id, blocked);
      return blocked.has(message.offset);
    };
    return new Set(updates.filter(isEarly));
  }

  /**
   * The receipt's offsets that cannot be acknowledged yet, because an earlier message of their ordering group has an
   * ack that is neither proposed nor in `together`.
   */
  #blocked(groupTopic: GroupTopic, receiptId: string, queueId: number, together: ReadonlySet<string>): Set<number> {
    const { group, topic } = groupTopic;
    const { options, queues = [] } = this.#state.subscriptions.get({ group, topic, instance: "" }) ?? {};
    const queue = queues[queueId];
    const blockedOrderingGroups = new Set<number>();
    const blocked = new Set<number>();
    for (const offset of queue?.offsetsOfReceipt(receiptId) ?? []) {
      const orderingGroup = orderingGroupOf(
        options?.ordering ?? "concurrent",
        queue?.pending.get(offset)?.keyHash ?? 0,
      );
      const id = idOf(groupTopic, receiptId, queueId, offset);
      if (blockedOrderingGroups.has(orderingGroup)) blocked.add(offset);
      else if (orderingGroup !== 0 && !this.#proposed.has(id) && !together.has(id))
        blockedOrderingGroups.add(orderingGroup);
    }
    return blocked;
  }

  #count(ids: readonly string[], change: number): void {
    for (const id of ids) {
      const count = (this.#proposed.get(id) ?? 0) + change;
      if (count > 0) this.#proposed.set(id, count);
      else this.#proposed.delete(id);
    }
  }
}

/** The ids of the messages that these updates acknowledge individually, rather than as a whole receipt. */
function ackedIdsOf(groupTopic: GroupTopic, updates: readonly InFlightUpdate[]): string[] {
  return updates.flatMap(({ receiptId, message, action }) =>
    action?.$case === "acknowledge" && message !== undefined
      ? idOf(groupTopic, receiptId, message.queueId, message.offset)
      : [],
  );
}

function idOf({ group, topic }: GroupTopic, receiptId: string, queueId?: number, offset?: number): string {
  return `${group}/${topic}/${receiptId}/${queueId}/${offset}`;
}
