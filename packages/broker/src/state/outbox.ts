/** The part of the replicated state that holds emitted messages until they are stored in their topics. */
import {
  type AdvanceOutbox,
  asBuffer,
  type OutboxItem,
  type OutboxRound,
  splitRecords,
  type StateSnapshot,
  type Topic,
  type TopicOutbox,
  withOwnMemory,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import { keyOf, type SubscriptionName } from "./subscriptions.js";

/** An item counts for this much beyond its records, so that the limits in bytes also bound tiny items. */
const ITEM_OVERHEAD_BYTES = 512;
const PLACEMENT_BYTES = 32;
/** A round ends with the item that reaches either of these. Every replica must agree on them. */
const FULL_ROUND = { bytes: 2 * 1024 * 1024, messages: 8192 } as const;

export interface CountedOutbox extends TopicOutbox {
  bytes: number;
  messages: number;
}

export function bytesOfItem({
  records,
  placements,
  hosts,
}: Pick<OutboxItem, "records" | "placements" | "hosts">): number {
  const hostBytes = hosts.reduce((sum, host) => sum + host.length, 0);
  return ITEM_OVERHEAD_BYTES + records.length + PLACEMENT_BYTES * placements.length + hostBytes;
}

/**
 * Keeps one list of emitted messages for each topic that they go to, oldest first. A list exists only while it has a
 * message. The leader forwards the front of a list in a round, and begins the next round only once the log has the
 * outcome of the last.
 */
export class Outbox {
  readonly #byTopic = new Map<string, CountedOutbox>();
  /** The number of items, by their source and then by their source's version. */
  readonly #itemsBySource = new Map<string, Map<number, number>>();
  #nextSequence: number;
  #bytes = 0;
  /** This is only for the leader's warning, and is not saved. */
  #dropped: { readonly topic: string; readonly messages: number } | null = null;

  constructor(saved: readonly TopicOutbox[], nextSequence: number) {
    this.#nextSequence = nextSequence;
    for (const { target, hosts, items, round } of saved) {
      for (const item of items) this.add(target, hosts, item).round = round;
    }
  }

  get bytes(): number {
    return this.#bytes;
  }

  get(topic: string): Readonly<CountedOutbox> | undefined {
    return this.#byTopic.get(topic);
  }

  all(): Readonly<CountedOutbox>[] {
    return [...this.#byTopic.values()];
  }

  save(): Pick<StateSnapshot, "outboxes" | "outboxSequence"> {
    return { outboxes: this.all(), outboxSequence: this.#nextSequence };
  }

  /** Whether anything waits here that the subscription emitted for messages of this version or an earlier one. */
  holdsEmitsOf(subscription: SubscriptionName, throughVersion: number): boolean {
    const versions = this.#itemsBySource.get(keyOf(subscription))?.keys() ?? [];
    return [...versions].some((version) => version <= throughVersion);
  }

  /** The oldest version of the topic whose messages have emitted anything that waits here, or Infinity if none has. */
  oldestSourceVersion(topic: string): number {
    let oldest = Infinity;
    for (const [source, byVersion] of this.#itemsBySource) {
      const [, sourceTopic] = source.split("/");
      if (sourceTopic === topic) oldest = Math.min(oldest, ...byVersion.keys());
    }
    return oldest;
  }

  add(target: string, hosts: string[], item: OutboxItem): CountedOutbox {
    const outbox = this.#byTopic.get(target) ?? { target, hosts, items: [], bytes: 0, messages: 0 };
    this.#byTopic.set(target, outbox);
    outbox.hosts = hosts;
    outbox.items.push({ ...item, records: withOwnMemory(item.records) });
    this.#count(outbox, item, 1);
    return outbox;
  }

  advance({ target, ends, kept, next, droppedItems }: AdvanceOutbox): void {
    const outbox = this.#byTopic.get(target);
    if (outbox === undefined || outbox.round?.firstSequence !== ends) return;
    const removed = outbox.items.splice(0, outbox.round?.items ?? droppedItems);
    const rest = keptOf(removed, new RangeSet(kept));
    for (const item of removed) this.#count(outbox, item, -1);
    for (const item of rest) this.#count(outbox, item, 1);
    outbox.items.unshift(...rest);
    if (outbox.items.length === 0) this.#byTopic.delete(target);
    else outbox.round = next && this.#beginRound(outbox, next);
  }

  /** How many messages the last deletion has dropped, if it was of this topic. It tells that only once. */
  takeDropped(topic: string): number {
    const messages = this.#dropped?.topic === topic ? this.#dropped.messages : 0;
    this.#dropped = null;
    return messages;
  }

  /** Drops what waits for a deleted topic. */
  drop(topic: string): void {
    const outbox = this.#byTopic.get(topic);
    this.#dropped = { topic, messages: outbox?.messages ?? 0 };
    if (outbox === undefined) return;
    for (const item of outbox.items) this.#count(outbox, item, -1);
    this.#byTopic.delete(topic);
  }

  #beginRound(outbox: CountedOutbox, topic: Topic): OutboxRound {
    const round = { firstSequence: this.#nextSequence, items: 0, topic };
    let [bytes, messages] = [0, 0];
    for (const item of outbox.items) {
      if (bytes >= FULL_ROUND.bytes || messages >= FULL_ROUND.messages) break;
      bytes += bytesOfItem(item);
      messages += item.count;
      round.items++;
    }
    this.#nextSequence += messages;
    outbox.hosts = topic.shards.map(({ brokerName }) => brokerName);
    return round;
  }

  #count(outbox: CountedOutbox, item: OutboxItem, sign: 1 | -1): void {
    const { source, sourceVersion } = item;
    outbox.messages += sign * item.count;
    outbox.bytes += sign * bytesOfItem(item);
    this.#bytes += sign * bytesOfItem(item);
    const byVersion = this.#itemsBySource.get(source) ?? new Map<number, number>();
    byVersion.set(sourceVersion, (byVersion.get(sourceVersion) ?? 0) + sign);
    if (byVersion.get(sourceVersion) === 0) byVersion.delete(sourceVersion);
    if (byVersion.size === 0) this.#itemsBySource.delete(source);
    else this.#itemsBySource.set(source, byVersion);
  }
}

/** What is left of the items if only the messages at these positions stay. Positions count across the items. */
function keptOf(items: readonly OutboxItem[], positions: RangeSet): OutboxItem[] {
  if (positions.empty) return [];
  let position = 0;
  return items.flatMap((item) => {
    const placementAt = new Map(item.placements.map((placement) => [placement.position, placement]));
    const kept = splitRecords(asBuffer(item.records)).flatMap((record, i) =>
      positions.has(position++) ? { record, placement: placementAt.get(i) } : [],
    );
    if (kept.length === item.count) return item;
    if (kept.length === 0) return [];
    const placements = kept.flatMap(({ placement }, i) => (placement ? { ...placement, position: i } : []));
    const records = withOwnMemory(Buffer.concat(kept.map(({ record }) => record)));
    return { ...item, count: kept.length, records, placements };
  });
}
