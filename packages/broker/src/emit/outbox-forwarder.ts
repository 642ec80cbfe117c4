/** Forwards the messages of one topic's outbox to the broker groups that host the topic. */
import {
  type AdvanceOutbox,
  asBuffer,
  BrokerDefinition,
  type ForwardReply,
  isHostedBy,
  OrdoError,
  type OutboxItem,
  type OutboxRound,
  splitRecords,
  type Topic,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import type { NodeContext } from "../node-context.js";
import type { CountedOutbox } from "../state/outbox.js";
import { type EmitTargets, hostsOf } from "./emit-targets.js";
import { isFor, type MissedDeletions } from "./missed-deletions.js";
import type { OutboxSpace } from "./outbox-space.js";
import type { Round, RoundReceiver } from "./round-receiver.js";
import { joinRecords, type PlacedRecord, routeBatches, type RoutedBatch } from "./routed-batches.js";

const BACKOFF_MS = { first: 20, most: 2000 } as const;
/** The time for a call doubles with each failure, since a large round on a slow link can need long. */
const CALL_TIMEOUT_MS = { first: 5000, most: 80_000 } as const;
const WARN_AFTER_MS = { first: 10_000, again: 60_000 } as const;
/** What the scheduler is charged, in its units of about a microsecond. */
const WORK = { round: 50, perMessage: 1, perByte: 1 / 2048 } as const;

export interface ForwarderParts {
  readonly leader: LeaderContext;
  readonly targets: EmitTargets;
  readonly deletions: MissedDeletions;
  readonly space: OutboxSpace;
  readonly receiver: RoundReceiver;
  readonly clusterEpoch: number;
}

/**
 * Runs one round at a time. A round is in the log before it is sent, and is repeated unchanged, by any leader, until
 * every host has said which of its batches are stored. Only then are the others routed again, under a newer queue map.
 */
export class OutboxForwarder {
  readonly #parts: ForwarderParts;
  readonly #topic: string;
  /** The failures since a message was last stored. */
  #failures = 0;
  #warnAtMs: number;

  constructor(parts: ForwarderParts, topic: string) {
    this.#parts = parts;
    this.#topic = topic;
    this.#warnAtMs = this.#nowMs + WARN_AFTER_MS.first;
  }

  /** Calls `onEmpty` and resolves as soon as it finds the outbox empty. Rejects when the leadership ends. */
  async run(onEmpty: () => void): Promise<void> {
    const { leadership } = this.#parts.leader;
    for (let outbox = this.#outbox; outbox !== undefined; outbox = this.#outbox) {
      try {
        await (outbox.round === undefined ? this.#beginRound(outbox) : this.#runRound(outbox, outbox.round));
      } catch (error) {
        if (!(error instanceof OrdoError)) throw error;
        leadership.assertActive();
        await this.#backOff(error.message);
      }
    }
    onEmpty();
  }

  get #outbox(): Readonly<CountedOutbox> | undefined {
    return this.#parts.leader.leadership.state.outbox.get(this.#topic);
  }

  get #nowMs(): number {
    return this.#parts.leader.context.clock.now();
  }

  async #beginRound(outbox: Readonly<CountedOutbox>): Promise<void> {
    const { targets, deletions } = this.#parts;
    // Items that arrive during the look-up may be for a new topic of the same name.
    const items = [...outbox.items];
    try {
      const known = this.#failures === 0 ? targets.known(this.#topic) : undefined;
      const { topic, refusal } = known ?? (await targets.find(this.#topic));
      const deleted = await deletions.countDeleted(items, topic);
      if (deleted > 0) return await this.#drop(outbox, items.slice(0, deleted));
      if (refusal !== null) throw refusal;
      await this.#advance({ next: topic });
    } catch (error) {
      if (!(error instanceof OrdoError) || error.code !== "TOPIC_NOT_FOUND") throw error;
      await this.#drop(outbox, items);
    }
  }

  async #drop(outbox: Readonly<CountedOutbox>, oldest: readonly OutboxItem[]): Promise<void> {
    // If the deletion has reached this broker group meanwhile, those items are gone already.
    if (this.#outbox !== outbox) return;
    await this.#advance({ droppedItems: oldest.length });
    const messages = oldest.reduce((sum, { count }) => sum + count, 0);
    warnOfDropped(this.#parts.leader.context, this.#topic, messages);
  }

  async #runRound({ items, bytes }: Readonly<CountedOutbox>, round: OutboxRound): Promise<void> {
    const { leader } = this.#parts;
    const { topic, firstSequence } = round;
    if (topic === undefined) throw new Error("a round of the outbox has no queue map");
    const messages = items.slice(0, round.items).flatMap(messagesOf);
    await leader.scheduler.turn("produce", this, WORK.round + WORK.perMessage * messages.length + WORK.perByte * bytes);
    const byHost = new Map<string, RoutedBatch[]>();
    for (const batch of routeBatches(topic, messages, firstSequence))
      if (byHost.get(batch.brokerName)?.push(batch) === undefined) byHost.set(batch.brokerName, [batch]);
    const kept = new RangeSet();
    let problem = "";
    const forward = async ([host, batches]: [string, RoutedBatch[]]): Promise<void> => {
      const reply = await this.#forwardUntilAnswered(host, this.#requestOf(topic, firstSequence, batches));
      for (const { positions } of batches.filter((_, i) => reply?.stored[i] !== true))
        for (const position of positions) kept.add(position);
      problem ||= reply?.refusal?.message ?? "";
    };
    await Promise.all([...byHost].map(forward));
    const next = kept.empty ? this.#topicForNextRound(items[round.items]) : undefined;
    await this.#advance({ ends: firstSequence, kept: [...kept.bounds], next });
    if (kept.count < messages.length) this.#failures = 0;
    if (kept.empty) this.#warnAtMs = this.#nowMs + WARN_AFTER_MS.first;
    else await this.#backOff(problem);
  }

  /** Returns undefined if the round that begins with this item needs a look-up first. */
  #topicForNextRound(first: OutboxItem | undefined): Topic | undefined {
    const target = this.#parts.targets.known(this.#topic);
    return target?.refusal === null && (first === undefined || isFor(first, target.topic)) ? target.topic : undefined;
  }

  #requestOf({ name, queueMapId, revision }: Topic, firstSequence: number, batches: readonly RoutedBatch[]): Round {
    return {
      source: this.#parts.leader.context.config.brokerName,
      sourceClusterEpoch: this.#parts.clusterEpoch,
      topic: name,
      topicRevision: revision,
      queueMapId,
      firstSequence,
      batches: batches.map(({ queueId, records, dueAtMs }) => ({
        queueId,
        count: records.length,
        records: joinRecords(records),
        dueAtMs,
      })),
    };
  }

  /** Resolves with null if the round is given up, because its topic is being deleted or has left the host. */
  async #forwardUntilAnswered(host: string, round: Round): Promise<ForwardReply | null> {
    const { leader, receiver } = this.#parts;
    const { forward } = BrokerDefinition.methods;
    let timeoutMs: number = CALL_TIMEOUT_MS.first;
    while (this.#outbox?.round?.firstSequence === round.firstSequence) {
      try {
        if (host === round.source) return await receiver.receive(round);
        return await leader.brokerGroups.call(host, forward, (header) => ({ ...round, header }), timeoutMs);
      } catch (error) {
        if (!(error instanceof OrdoError)) throw error;
        if (await this.#hasLeft(host)) return null;
        await this.#backOff(error.message);
        timeoutMs = Math.min(CALL_TIMEOUT_MS.most, 2 * timeoutMs);
      }
    }
    return null;
  }

  /**
   * A host that is gone for good is taken off the topic by force, or the topic is deleted by force. Whatever the host has
   * stored of the round goes with it.
   */
  async #hasLeft(host: string): Promise<boolean> {
    const { targets, deletions } = this.#parts;
    const [topic, oldest] = [this.#outbox?.round?.topic, this.#outbox?.items[0]];
    const target = await targets.find(this.#topic).catch(() => null);
    if (topic === undefined || oldest === undefined || target === null || isHostedBy(target.topic, host)) return false;
    if (target.topic.revision > topic.revision) return true;
    const ofRound = {
      targetRevision: topic.revision,
      targetCreationId: topic.creationId,
      hosts: hostsOf(topic),
      addedAtMs: oldest.addedAtMs,
    };
    return (await deletions.countDeleted([ofRound], target.topic).catch(() => 0)) > 0;
  }

  async #advance(fields: Partial<AdvanceOutbox>): Promise<void> {
    const { leader, space } = this.#parts;
    const value = { target: this.#topic, kept: [], droppedItems: 0, ...fields };
    await leader.leadership.commit({ $case: "advanceOutbox", value });
    space.changed.notifyAll();
  }

  async #backOff(cause: string): Promise<void> {
    const { leadership, context } = this.#parts.leader;
    leadership.assertActive();
    if (this.#nowMs >= this.#warnAtMs) {
      this.#warnAtMs = this.#nowMs + WARN_AFTER_MS.again;
      const fields = { topic: this.#topic, messages: this.#outbox?.messages, cause };
      context.log.warn(fields, "emitted messages cannot be forwarded to their topic, and wait in the outbox");
    }
    await leadership.sleep(Math.min(BACKOFF_MS.most, BACKOFF_MS.first * 2 ** this.#failures++));
    leadership.assertActive();
  }
}

export function warnOfDropped({ log }: NodeContext, topic: string, messages: number): void {
  log.warn({ topic, messages }, "dropped emitted messages, since their topic was deleted");
}

function messagesOf({ records, placements }: OutboxItem): PlacedRecord[] {
  const placementAt = new Map(placements.map((placement) => [placement.position, placement]));
  return splitRecords(asBuffer(records)).map((record, position) => ({ record, placement: placementAt.get(position) }));
}
