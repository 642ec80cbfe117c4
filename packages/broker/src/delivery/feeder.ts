import type { Ack, Delivery, HostedTopic, Lease } from "@ordomq/protocol";
import { Feed } from "./feed.js";
import type { QueueReader } from "./queue-reader.js";

const MIB = 1024 * 1024;
/** What a consumer may have received and not acknowledged. Each can be passed by one batch. */
const WINDOW = { queueMessages: 1000, queueBytes: 4 * MIB, consumerBytes: 64 * MIB } as const;
const READ_BYTES = MIB / 2;

export interface DeliverySink {
  /** False while the stream is congested, and for good once it has closed. */
  hasRoom(): boolean;
  deliver(delivery: Delivery): void;
}

/** Sends one consumer the messages of the queues that it holds, in turn and within its windows. */
export class Feeder {
  readonly #topic: string;
  readonly #hosted: HostedTopic;
  readonly #reader: QueueReader;
  readonly #sink: DeliverySink;
  readonly #feeds = new Map<number, Feed>();
  /** Queues that may have something to send, in the order of their turns. */
  readonly #due = new Set<number>();
  #unackedBytes = 0;
  #pumping = false;

  constructor(topic: string, hosted: HostedTopic, reader: QueueReader, sink: DeliverySink) {
    this.#topic = topic;
    this.#hosted = hosted;
    this.#reader = reader;
    this.#sink = sink;
  }

  /** Returns false when the lease was known already. */
  start({ queueId, epoch }: Lease, offset: number): boolean {
    const old = this.#feeds.get(queueId);
    if (old?.epoch === epoch) return false;
    this.#unackedBytes -= old?.unackedBytes ?? 0;
    this.#feeds.set(queueId, new Feed(epoch, offset));
    this.wake(queueId);
    return true;
  }

  /** Returns the lease, if this call is the one that stopped it. */
  stop(queueId: number): Lease | null {
    const feed = this.#feeds.get(queueId);
    if (feed?.phase !== "delivering") return null;
    feed.phase = "revoked";
    return { queueId, epoch: feed.epoch };
  }

  release(lease: Lease): void {
    const feed = this.#feedOf(lease);
    if (feed === undefined) return;
    feed.phase = "released";
    this.acked({ ...lease, nextOffset: feed.nextOffset });
  }

  hasReleased(lease: Lease): boolean {
    return this.#feedOf(lease)?.phase === "released";
  }

  acked(ack: Ack): void {
    const feed = this.#feedOf(ack);
    if (feed === undefined) return;
    this.#unackedBytes -= feed.unackedBytes;
    feed.acked(ack.nextOffset);
    this.#unackedBytes += feed.unackedBytes;
    this.wake(ack.queueId);
  }

  wake(queueId?: number): void {
    if (queueId !== undefined) this.#due.add(queueId);
    if (!this.#pumping) void this.#pump();
  }

  async #pump(): Promise<void> {
    this.#pumping = true;
    // A wake comes in the middle of applying an entry. The reader may look only once that is done.
    await Promise.resolve();
    for (const queueId of this.#due) {
      if (!this.#sink.hasRoom() || this.#unackedBytes >= WINDOW.consumerBytes) break;
      this.#due.delete(queueId);
      if (await this.#sendSome(queueId)) this.#due.add(queueId);
    }
    this.#pumping = false;
  }

  /** Returns true when the queue should have another turn. */
  async #sendSome(queueId: number): Promise<boolean> {
    const feed = this.#feeds.get(queueId);
    if (feed?.phase !== "delivering" || feed.nextOffset >= (this.#hosted.queueEnds[queueId] ?? 0)) return false;
    // An even share, so that queues whose handlers are stuck cannot take the room of the others.
    const share = Math.min(WINDOW.queueBytes, WINDOW.consumerBytes / (2 * this.#feeds.size));
    const room = {
      bytes: Math.min(READ_BYTES, share - feed.unackedBytes),
      messages: WINDOW.queueMessages - feed.unackedMessages,
    };
    if (room.bytes <= 0 || room.messages <= 0) return false;
    const offset = feed.nextOffset;
    const slices = await this.#reader.read({ topic: this.#topic, topicId: this.#hosted.id, queueId }, offset, room);
    if (slices === null) return false;
    if (this.#feeds.get(queueId) !== feed || feed.phase !== "delivering" || feed.nextOffset !== offset) return true;
    for (const slice of slices) {
      feed.sent(slice);
      this.#unackedBytes += slice.records.length;
      const { firstOffset, storedAtMs, records } = slice;
      this.#sink.deliver({ queueId, epoch: feed.epoch, firstOffset, storedAtMs, records });
    }
    return true;
  }

  #feedOf({ queueId, epoch }: Lease): Feed | undefined {
    const feed = this.#feeds.get(queueId);
    return feed?.epoch === epoch ? feed : undefined;
  }
}
