/**
 * Copies one of RocketMQ's queues to one of OrdoMQ's. Each copy records its offset on both sides, so the last record of
 * the target queue says where to go on, and shows whether anybody else has written there.
 */
import { crc32 } from "node:zlib";
import { LIMITS, OrdoError, type QueueStatus } from "@ordomq/protocol";
import { extensionsOf, type StoredMessage } from "@ordomq/rocketmq";
import { type Bounds, describeQueue, type SourceQueue } from "../source/broker-state.js";
import { readQueue } from "../source/read-queue.js";
import type { TargetQueue } from "../target/target-cluster.js";
import { START_AGAIN, writtenByOthers } from "../target/target-topics.js";
import type { MigrationContext } from "./context.js";

interface Copied {
  /** The offset on RocketMQ. */
  readonly offset: number;
  readonly checksum: number;
}

export class QueueCopy {
  readonly source: SourceQueue;
  readonly target: TargetQueue;
  /** The source queue's bounds, as last read. */
  bounds: Bounds = { start: 0, end: 0 };
  /** The offset on RocketMQ from which the copy goes on. */
  next = 0;
  /** The number of stored copies, which is the target queue's end. */
  count = 0;
  readonly #context: MigrationContext;
  readonly #queueMapId: string;
  #firstOffset = 0;
  #last: Copied | null = null;

  constructor(context: MigrationContext, source: SourceQueue, target: TargetQueue, queueMapId: string) {
    this.#context = context;
    this.source = source;
    this.target = target;
    this.#queueMapId = queueMapId;
  }

  get backlog(): number {
    return Math.max(0, this.bounds.end - Math.max(this.next, this.bounds.start));
  }

  async resume(status: QueueStatus | undefined): Promise<void> {
    this.count = status?.end ?? 0;
    this.checkTarget(status);
    if (this.count === 0) return;
    const [first, last] = await Promise.all([this.#copyAt(0), this.#copyAt(this.count - 1)]);
    [this.#firstOffset, this.#last, this.next] = [first.offset, last, last.offset + 1];
  }

  checkTarget(status: QueueStatus | undefined): void {
    if (status?.end !== this.count || status.scheduled > 0) throw writtenByOthers(this.target.topic);
  }

  /** Copies up to the end of `bounds`. It reads the next batch while the last one is being stored. */
  async copy(): Promise<void> {
    if (this.bounds.end <= this.next) return;
    const { source, translator, warn } = this.#context;
    const { end } = this.bounds;
    let batch: Buffer[] = [];
    let [bytes, missing, copyOffset, expected] = [0, 0, this.count, this.next];
    let storing = Promise.resolve();
    const store = async (next: number): Promise<void> => {
      await storing;
      storing = this.#store(batch, next);
      // The failure is thrown when the next batch waits for this one.
      storing.catch(() => {});
      [batch, bytes] = [[], 0];
    };
    // The last copied message is read again, since a master that has failed over can have lost it.
    for await (const messages of readQueue(source, this.source, Math.max(0, this.next - 1), end)) {
      for (const message of messages) {
        const offset = message.queueOffset;
        if (offset < expected) {
          await this.#checkLast(message);
          continue;
        }
        if (copyOffset > 0) missing += offset - expected;
        expected = offset + 1;
        const record = await translator.recordOf(this.source, message, { source: { offset, copyOffset } });
        if (record === null) continue;
        if (copyOffset++ === 0) this.#firstOffset = offset;
        bytes += record.length;
        if (batch.push(record) === LIMITS.batchMessages || bytes >= LIMITS.batchBytes) await store(expected);
      }
    }
    if (copyOffset > 0) missing += end - expected;
    await store(end);
    await storing;
    if (missing > 0)
      warn(`RocketMQ has deleted ${missing} messages of ${describeQueue(this.source)} before they were copied`);
  }

  /** A master that has failed over can have replaced the queue's tail with as many other messages. */
  async checkTail(): Promise<void> {
    if (this.#last === null) return;
    const { offset } = this.#last;
    for await (const messages of readQueue(this.#context.source, this.source, offset, offset + 1))
      for (const message of messages) await this.#checkLast(message);
  }

  /** The target's offset of the first copy from this offset of the source on. It reads nothing unless there are gaps. */
  async offsetFor(sourceOffset: number): Promise<number> {
    const clamp = (offset: number): number => Math.max(0, Math.min(this.count, offset));
    let low = clamp(sourceOffset - ((this.#last?.offset ?? -1) + 1 - this.count));
    let high = clamp(sourceOffset - this.#firstOffset);
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      if ((await this.#copyAt(middle)).offset < sourceOffset) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  async #store(records: readonly Buffer[], next: number): Promise<void> {
    const last = records.at(-1);
    if (last !== undefined) {
      const { brokerName, topic, queueId } = this.target;
      const session = this.#context.journal.sessionOn(brokerName);
      const { offset } = await session.append({ topic, queueMapId: this.#queueMapId, queueId }, records);
      if (offset !== this.count) throw writtenByOthers(topic);
      this.count += records.length;
      this.#last = { offset: extensionsOf(last).source?.offset ?? 0, checksum: crc32(last) };
    }
    this.next = next;
  }

  async #checkLast(message: StoredMessage): Promise<void> {
    const offset = message.queueOffset;
    if (offset !== this.#last?.offset) return;
    const record = await this.#context.translator.recordOf(this.source, message, {
      source: { offset, copyOffset: this.count - 1 },
    });
    if (record === null || crc32(record) === this.#last.checksum) return;
    const problem = `offset ${offset} of ${describeQueue(this.source)} has another message than the one that was copied`;
    throw new OrdoError(
      "TOPIC_CONFLICT",
      `${problem}, so RocketMQ has lost messages, or is another cluster. ${START_AGAIN}`,
    );
  }

  async #copyAt(copyOffset: number): Promise<Copied> {
    const record = await this.#context.target.recordAt(this.target, copyOffset);
    if (record === undefined)
      throw new OrdoError(
        "MESSAGES_EXPIRED",
        `OrdoMQ has deleted copies of topic ${this.target.topic}. ${START_AGAIN}`,
      );
    const { source } = extensionsOf(record);
    if (source?.copyOffset !== copyOffset) throw writtenByOthers(this.target.topic);
    return { offset: source.offset, checksum: crc32(record) };
  }
}
