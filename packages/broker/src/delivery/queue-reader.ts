import { recordEnd } from "@ordomq/protocol";
import type { Context } from "../context.js";
import { IndexDamaged } from "../indexes/index-store.js";
import type { Applier } from "../replica/applier.js";
import type { Replica } from "../replica/replica.js";
import { decodeCommand } from "../state/command.js";
import type { QueueId, Run } from "../state/state-machine.js";

const MAX_RUNS_PER_READ = 128;

/** Consecutive messages of a queue, as the producer encoded them. */
export interface Slice {
  readonly firstOffset: number;
  readonly count: number;
  readonly storedAtMs: number;
  readonly records: Buffer;
}

/** Reads applied messages by queue offset. */
export class QueueReader {
  readonly #context: Context;
  readonly #replica: Replica;
  readonly #applier: Applier;

  constructor(context: Context, replica: Replica, applier: Applier) {
    this.#context = context;
    this.#replica = replica;
    this.#applier = applier;
  }

  /**
   * Messages from `offset` on, which the queue must have: at least one slice, and up to about the given room.
   * Returns null on damage, after starting the repair or stopping the node. Either ends the tenure.
   */
  async read(queue: QueueId, offset: number, room: { bytes: number; messages: number }): Promise<Slice[] | null> {
    const { state } = this.#applier;
    try {
      const runs = await this.#applier.index.runsFrom(queue, offset, MAX_RUNS_PER_READ);
      const wanted: Run[] = [];
      let bytes = 0;
      for (const run of runs) {
        // While entries are applied again after a restart, the index is ahead of the state.
        if (bytes >= room.bytes || run.offset - offset >= room.messages || run.entryIndex > this.#applier.appliedIndex)
          break;
        wanted.push(run);
        bytes += run.bytes;
      }
      if (wanted.length === 0) throw new IndexDamaged(`the index points past the log at offset ${offset}`);
      const slices = await Promise.all(wanted.map((run) => this.#slice(queue, run, offset)));
      return slices.every((slice) => slice !== null) ? slices : null;
    } catch (error) {
      if (!(error instanceof IndexDamaged)) this.#context.halt(error);
      // A read that a rebuild overtook has found nothing new.
      else if (state === this.#applier.state) this.#applier.rebuild(error);
      return null;
    }
  }

  async #slice(queue: QueueId, run: Run, from: number): Promise<Slice | null> {
    const entries = await this.#replica.read(run.entryIndex, 0, run.entryIndex);
    if (entries === null) return null;
    const [entry] = entries;
    const command = entry?.kind === "command" ? decodeCommand(entry.data) : undefined;
    const batch = command?.change.$case === "storeBatch" ? command.change.value : undefined;
    if (
      command?.records.length !== run.bytes ||
      batch?.topic !== queue.topic ||
      batch.queueId !== queue.queueId ||
      batch.count !== run.count
    ) {
      throw new IndexDamaged(`entry ${run.entryIndex} is not what the index of ${queue.topic} says`);
    }
    const skipped = Math.max(0, from - run.offset);
    let at = 0;
    for (let i = 0; i < skipped; i++) at = recordEnd(command.records, at);
    const records = command.records.subarray(at);
    return { firstOffset: run.offset + skipped, count: run.count - skipped, storedAtMs: command.timeMs, records };
  }
}
