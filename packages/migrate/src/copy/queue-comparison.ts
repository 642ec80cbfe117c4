/** Reads a queue and its copy again, side by side, and counts and checksums each side. */
import { crc32 } from "node:zlib";
import { OrdoError } from "@ordomq/protocol";
import { extensionsOf } from "@ordomq/rocketmq";
import { describeQueue } from "../source/broker-state.js";
import { readQueue } from "../source/read-queue.js";
import type { Tally } from "../target/journal-entries.js";
import type { StoredRecord } from "../target/target-cluster.js";
import { START_AGAIN, writtenByOthers } from "../target/target-topics.js";
import type { MigrationContext } from "./context.js";
import type { QueueCopy } from "./queue-copy.js";

export function emptyTally(): Tally {
  return { count: 0, checksum: 0 };
}

/** A record has its own offsets in it, so the sum of the checksums also depends on the order. */
export function addTo(tally: Tally, count: number, checksum: number): void {
  tally.count += count;
  tally.checksum = (tally.checksum + checksum) >>> 0;
}

export class QueueComparison {
  readonly source: Tally = emptyTally();
  readonly target: Tally = emptyTally();
  /** Copies that cannot be compared, because RocketMQ has deleted their originals since. */
  expired = 0;
  readonly #context: MigrationContext;
  readonly #copy: QueueCopy;
  #nextSource = 0;
  #nextTarget = 0;

  constructor(context: MigrationContext, copy: QueueCopy) {
    this.#context = context;
    this.#copy = copy;
  }

  /** Compares what has been copied since the last call, and throws at the first difference. */
  async compare(): Promise<void> {
    const { source, target, translator } = this.#context;
    const copy = this.#copy;
    const [sourceEnd, targetEnd] = [copy.next, copy.count];
    if (this.#nextSource === sourceEnd) return;
    const pages = target.read(copy.target, this.#nextTarget, targetEnd);
    let page: StoredRecord[] = [];
    /** Passes the copies of messages before this offset, and takes that message's own. */
    const takeCopyOf = async (sourceOffset: number): Promise<Buffer | undefined> => {
      while (this.#nextTarget < targetEnd) {
        if (page.length === 0) page = (await pages.next()).value?.toReversed() ?? [];
        const stored = page.at(-1);
        if (stored?.offset !== this.#nextTarget) throw this.#differs(sourceOffset, "has lost its copy");
        const origin = extensionsOf(stored.record).source;
        if (origin?.copyOffset !== stored.offset) throw writtenByOthers(copy.target.topic);
        if (origin.offset > sourceOffset) break;
        page.pop();
        this.#nextTarget++;
        if (origin.offset === sourceOffset) return stored.record;
        this.expired++;
      }
      return undefined;
    };
    for await (const messages of readQueue(source, copy.source, this.#nextSource, sourceEnd)) {
      for (const message of messages) {
        const offset = message.queueOffset;
        const stored = await takeCopyOf(offset);
        const record = await translator.recordOf(copy.source, message, {
          source: { offset, copyOffset: this.#nextTarget - 1 },
        });
        if (record === null) continue;
        if (stored === undefined) throw this.#differs(offset, "has no copy");
        if (!stored.equals(record)) throw this.#differs(offset, "differs from its copy");
        addTo(this.source, 1, crc32(record));
        addTo(this.target, 1, crc32(stored));
      }
    }
    await takeCopyOf(sourceEnd);
    this.#nextSource = sourceEnd;
  }

  #differs(offset: number, how: string): OrdoError {
    return new OrdoError(
      "TOPIC_CONFLICT",
      `the message at offset ${offset} of ${describeQueue(this.#copy.source)} ${how}. ${START_AGAIN}`,
    );
  }
}
