/** Keeps the acks of one assignment that carry emitted messages, in order, until the leader has committed them. */
import type { EmitOptions, EmittingAck, OrdoError, QueueAssignment } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { Emitted } from "./emitted-messages.js";

/** An ack takes further calls only while it stays within all of these. */
const FULL_ACK = { bytes: 512 * 1024, records: 2048, offsets: 2048 } as const;
/** A message counts for this much beyond its record, so that a limit in bytes also bounds tiny ones. */
const MESSAGE_OVERHEAD_BYTES = 128;

export interface Acked {
  readonly offset: number;
}

/** The messages that one handler call acknowledges, and what it emitted. */
export interface EmittingCall<Message extends Acked> {
  readonly messages: readonly Message[];
  /** Null for a call that emitted nothing, and only keeps its place behind those that did. */
  readonly emitted: Emitted | null;
  readonly retryDelayMs: number | undefined;
  readonly onRefused: ((messages: readonly Message[], error: OrdoError) => void) | null;
}

export interface PendingCall<Message extends Acked> extends EmittingCall<Message> {
  readonly serial: number;
  /** The topics that the consumer has created, or found, after the leader said that they do not exist. */
  ensuredTopics: string[] | null;
}

/**
 * One ack is under way at a time, with the calls at the front of the list. So if the leader refuses a call, it has
 * stored none of the later ones.
 */
export class PendingEmits<Message extends Acked> {
  /** Nothing is sent while the consumer looks into a refusal. */
  paused = false;
  readonly #onBytes: (change: number) => void;
  readonly #offsets = new RangeSet();
  #calls: PendingCall<Message>[] = [];
  #sentCalls = 0;
  /** After a refusal the acks start small again, since each further refusal has the rest of its ack sent twice. */
  #maxCalls = Infinity;
  #lastSerial = 0;

  /** `onBytes` is told of each change in the memory that the emitted messages take. */
  constructor(onBytes: (change: number) => void) {
    this.#onBytes = onBytes;
  }

  get first(): PendingCall<Message> | undefined {
    return this.#calls[0];
  }

  get firstOffset(): number {
    return this.#offsets.first;
  }

  get lastSerial(): number {
    return this.#lastSerial;
  }

  get maySend(): boolean {
    return this.#calls.length > 0 && this.#sentCalls === 0 && !this.paused;
  }

  has(offset: number): boolean {
    return this.#offsets.has(offset);
  }

  add({ messages, emitted, retryDelayMs, onRefused }: EmittingCall<Message>): void {
    const serial = ++this.#lastSerial;
    this.#calls.push({ messages, emitted, retryDelayMs, onRefused, serial, ensuredTopics: null });
    for (const { offset } of messages) this.#offsets.add(offset);
    this.#onBytes(bytesOf(emitted));
  }

  /** Builds the next ack. Call it only if `maySend`. */
  takeAck({ queueId, epoch }: QueueAssignment): EmittingAck {
    const offsetCounts: number[] = [];
    const recordCounts: number[] = [];
    const offsets: number[] = [];
    const topicIndexes: number[] = [];
    const options: EmitOptions[] = [];
    const records: Buffer[] = [];
    const indexOfTopic = new Map<string, number>();
    let bytes = 0;
    for (const { messages, emitted } of this.#calls) {
      const encoded = emitted?.messages ?? [];
      const fits =
        offsetCounts.length < this.#maxCalls &&
        bytes + (emitted?.bytes ?? 0) <= FULL_ACK.bytes &&
        records.length + encoded.length <= FULL_ACK.records &&
        offsets.length + messages.length <= FULL_ACK.offsets;
      if (!fits && offsetCounts.length > 0) break;
      bytes += emitted?.bytes ?? 0;
      offsetCounts.push(messages.length);
      recordCounts.push(encoded.length);
      for (const { offset } of messages) offsets.push(offset);
      for (const each of encoded) {
        if (!indexOfTopic.has(each.topic)) indexOfTopic.set(each.topic, indexOfTopic.size);
        if (each.options !== undefined) options.push({ ...each.options, position: records.length });
        topicIndexes.push(indexOfTopic.get(each.topic) ?? 0);
        records.push(each.record);
      }
    }
    this.#sentCalls = offsetCounts.length;
    const columns = { offsetCounts, recordCounts, offsets, topics: [...indexOfTopic.keys()], topicIndexes, options };
    return { queueId, epoch, ...columns, records: Buffer.concat(records, bytes) };
  }

  /** Removes the calls that the leader has accepted, and returns them. The others that were sent go out again. */
  onAnswered(accepted: number, refused: boolean): PendingCall<Message>[] {
    const calls = this.#calls.splice(0, Math.min(accepted, this.#sentCalls));
    this.#sentCalls = 0;
    this.#maxCalls = refused ? 1 : 2 * this.#maxCalls;
    this.#forget(calls);
    return calls;
  }

  onConnectionLost(): void {
    this.#sentCalls = 0;
  }

  /** Removes the calls for which `matches`, which sees them in order, returns true. */
  remove(matches: (call: PendingCall<Message>) => boolean): void {
    const removed: PendingCall<Message>[] = [];
    this.#calls = this.#calls.filter((call) => !(matches(call) && removed.push(call)));
    this.#forget(removed);
  }

  /** The assignment has ended. The offsets stay, so that whoever waits for one can tell that it was not committed. */
  abandon(): void {
    this.#onBytes(-this.#calls.reduce((sum, { emitted }) => sum + bytesOf(emitted), 0));
    this.#calls = [];
  }

  #forget(calls: readonly PendingCall<Message>[]): void {
    let bytes = 0;
    for (const { messages, emitted } of calls) {
      for (const { offset } of messages) this.#offsets.delete(offset);
      bytes += bytesOf(emitted);
    }
    this.#onBytes(-bytes);
  }
}

function bytesOf(emitted: Emitted | null): number {
  return emitted === null ? 0 : emitted.bytes + MESSAGE_OVERHEAD_BYTES * emitted.messages.length;
}
