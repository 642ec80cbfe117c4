/** Writes the copies of one consumer group's dead letters, each once, and compares them with what was read. */
import { crc32 } from "node:zlib";
import { asBuffer, BrokerDefinition, deadLetterTopic, type ImportedLetter, LIMITS, OrdoError } from "@ordomq/protocol";
import { extensionsOf } from "@ordomq/rocketmq";
import type { Comparison } from "../target/journal-entries.js";
import type { MigrationContext } from "./context.js";
import { LetterTwins } from "./letter-twins.js";
import { addTo, emptyTally } from "./queue-comparison.js";

const REQUEST_LETTERS = 256;

export interface LetterCopy extends ImportedLetter {
  readonly host: string;
  /** Names the queue on RocketMQ and the letter's topic. The letters of one such series come in order of `offset`. */
  readonly series: string;
  readonly offset: number;
}

interface StoredLetter {
  readonly copyOffset: number;
  readonly record: Buffer;
  readonly series: string;
  readonly offset: number;
}

export class DeadLetterTopic {
  readonly name: string;
  readonly #context: MigrationContext;
  readonly #group: string;
  readonly #read = emptyTally();
  /** For each series, the offsets of the first and the last letter that this run has read. */
  readonly #ranges = new Map<string, { first: number; last: number }>();
  /** For each host and series, the last offset that an earlier run has copied. */
  readonly #earlier = new Map<string, Map<string, number>>();
  readonly #twins = new LetterTwins();
  /** The series and offsets of the letters that are left out, since they are stored from another series. */
  readonly #leftOut = new Set<string>();
  readonly #unsent = new Map<string, ImportedLetter[]>();
  #unsentCount = 0;
  #unsentBytes = 0;

  constructor(context: MigrationContext, group: string) {
    this.name = deadLetterTopic(group);
    this.#context = context;
    this.#group = group;
  }

  /** The caller makes one call at a time, and ends with `flush`. */
  async add({ host, series, offset, origin, record }: LetterCopy): Promise<void> {
    const range = this.#ranges.get(series);
    if (offset <= (range?.last ?? -1)) return;
    this.#ranges.set(series, { first: range?.first ?? offset, last: offset });
    const earlier = await this.#copiedEarlier(host);
    if (this.#twins.hasTwin(series, asBuffer(record))) return void this.#leftOut.add(`${series}/${offset}`);
    addTo(this.#read, 1, crc32(record));
    if (offset <= (earlier.get(series) ?? -1)) return;
    this.#twins.remember(series, asBuffer(record));
    if (this.#unsent.get(host)?.push({ origin, record }) === undefined) this.#unsent.set(host, [{ origin, record }]);
    this.#unsentBytes += record.length;
    if (++this.#unsentCount === REQUEST_LETTERS || this.#unsentBytes >= LIMITS.batchBytes) await this.flush();
  }

  async flush(): Promise<void> {
    const { target, journal } = this.#context;
    for (const [host, letters] of this.#unsent) {
      const session = journal.sessionOn(host);
      const firstSequence = session.takeSequences(this.name, letters.length);
      const request = { group: this.#group, sessionId: session.id, firstSequence, letters };
      await target.call(host, BrokerDefinition.methods.importDeadLetters, (header) => ({ header, ...request }));
    }
    this.#unsent.clear();
    [this.#unsentCount, this.#unsentBytes] = [0, 0];
  }

  /** Throws if the target's letters are not those that were read. */
  async compare(): Promise<Comparison> {
    const result = { topic: this.name, source: { ...this.#read }, target: emptyTally(), expired: 0 };
    for (const host of this.#context.journal.hosts) {
      for await (const { series, offset, record } of this.stored(host)) {
        if (this.#leftOut.has(`${series}/${offset}`)) continue;
        const range = this.#ranges.get(series);
        if (range !== undefined && offset < range.first) result.expired++;
        else if (range !== undefined) addTo(result.target, 1, crc32(record));
      }
    }
    const { source, target } = result;
    if (source.count === target.count && source.checksum === target.checksum) return result;
    const sides = `RocketMQ has ${source.count} with checksum ${source.checksum}, and OrdoMQ ${target.count} with ${target.checksum}`;
    throw new OrdoError("TOPIC_CONFLICT", `the dead letters of ${this.#group} differ: ${sides}`);
  }

  /** A letter that no migration has copied has an empty series. */
  async *stored(brokerName: string): AsyncGenerator<StoredLetter, void> {
    for await (const page of this.#context.target.read({ brokerName, topic: this.name, queueId: 0 }, 0)) {
      for (const { offset: copyOffset, record } of page) {
        const { series = "", offset = 0 } = extensionsOf(record).source ?? {};
        yield { copyOffset, record, series, offset };
      }
    }
  }

  async #copiedEarlier(host: string): Promise<Map<string, number>> {
    let lasts = this.#earlier.get(host);
    if (lasts !== undefined) return lasts;
    this.#earlier.set(host, (lasts = new Map<string, number>()));
    for await (const { series, offset, record } of this.stored(host)) {
      lasts.set(series, offset);
      this.#twins.remember(series, record);
    }
    return lasts;
  }
}
