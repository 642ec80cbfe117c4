/**
 * Applies the oldest entries of the log once more, to a scratch state. That yields the snapshot which takes their
 * place, and shows what must outlive them.
 */
import { LIMITS, OrdoError } from "@ordomq/protocol";
import type { LogIndex, LogPoint } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import { notLeader } from "../leader/leadership.js";
import type { NodeServices } from "../leader/node-services.js";
import { formatOf } from "../state/command.js";
import { decodeEntry } from "../state/entry-data.js";
import type { StateEvent } from "../state/observer.js";
import { StateMachine } from "../state/state-machine.js";
import { POSTING_BYTES, ROW_BYTES } from "../storage/archive/archive-format.js";
import { FULL_ARCHIVE } from "./archiver.js";
import { keepDecisions, type LoggedDecision } from "./keep-decisions.js";
import { dedupKeysOf, keepDedupKeys, type LoggedKey } from "./keep-dedup-keys.js";
import { rewritePending, type ScheduledRecord } from "./rewrite-pending.js";

const READ_BYTES = 1024 * 1024;

export interface Prefix {
  readonly last: LogPoint;
  /** The state after the last entry, and its saved form. */
  readonly state: StateMachine;
  readonly checkpoint: Uint8Array;
  /** By topic id, the ends of the topic's queues after each entry that fills an archive. */
  readonly cuts: ReadonlyMap<number, readonly (readonly number[])[]>;
  /** The entries have dedup keys or decisions that must still be known, and the log format is too old to copy them. */
  readonly hasUncopied: boolean;
  /** The size of the entries, of what was copied out of them to the end of the log, and of the archives of the rest. */
  readonly sizes: { bytes: number; keptBytes: number; unexpiredBytes: number };
}

/**
 * With `dryRun` it copies nothing. Resolves with null while this node is still deleting an earlier prefix, or if the log
 * format has risen too late for the dedup keys and decisions to be copied.
 */
export async function replayPrefix(
  leader: LeaderContext,
  node: Pick<NodeServices, "store" | "replica">,
  through: LogIndex,
  { dryRun, rest }: { readonly dryRun: boolean; readonly rest: () => Promise<void> },
): Promise<Prefix | null> {
  const { context, leadership, reader } = leader;
  const { snapshot } = node.store;
  const state = new StateMachine(context.config.brokerName, snapshot?.state ?? null);
  const sizes = { bytes: 0, keptBytes: 0, unexpiredBytes: 0 };
  const cutter = new Cutter(state);
  let last = { index: snapshot?.index ?? 0, term: 0 };
  let hasUncopied = false;
  const canKeep = (): boolean => leadership.state.format >= formatOf("keepDedupKeys");
  while (last.index < through) {
    const entries = await node.replica.read(last.index + 1, READ_BYTES, through);
    if (entries === null || leadership.ended) throw notLeader();
    if (entries.length === 0) return null;
    const scheduled: ScheduledRecord[] = [];
    const keys: LoggedKey[][] = [];
    const decisions: LoggedDecision[] = [];
    const observe = (event: StateEvent): void => {
      keys.push(dedupKeysOf(leader, last.index, event));
      if (event.kind === "decided") decisions.push({ ...event, entryIndex: last.index });
      if ((event.kind === "scheduled" || event.kind === "postponed") && event.record)
        scheduled.push({ scheduled: event.scheduled, record: event.record });
      if (event.kind !== "stored" || event.batch.offset < reader.startOf(event.queue)) return;
      sizes.unexpiredBytes += event.batch.bytes + ROW_BYTES + 2 * POSTING_BYTES * event.batch.count;
      cutter.add(event);
    };
    for (const { index, term, kind, data } of entries) {
      last = { index, term };
      if (kind === "command") state.apply(index, decodeEntry(data), observe);
      cutter.endEntry();
      sizes.bytes += data.length;
    }
    sizes.keptBytes += await rewritePending(leader, scheduled, dryRun);
    const keep = async (dry: boolean): Promise<number> =>
      (await keepDedupKeys(leader, keys.flat(), dry)) + (await keepDecisions(leader, decisions, dry));
    if (canKeep()) sizes.keptBytes += await keep(dryRun);
    else hasUncopied ||= (await keep(true)) > 0;
    await rest();
  }
  if (hasUncopied && canKeep()) return null;
  const checkpoint = state.save();
  if (checkpoint.length <= LIMITS.bodyBytes) return { last, state, checkpoint, cuts: cutter.cuts, hasUncopied, sizes };
  throw new OrdoError(
    "LIMIT_EXCEEDED",
    `a checkpoint takes ${checkpoint.length} bytes, over the limit of ${LIMITS.bodyBytes}`,
  );
}

/** Divides each topic's messages among archives. It cuts only between entries, so the archives are in log order. */
class Cutter {
  readonly cuts = new Map<number, number[][]>();
  readonly #state: StateMachine;
  readonly #sinceCut = new Map<number, { bytes: number; messages: number }>();
  readonly #full = new Map<number, string>();

  constructor(state: StateMachine) {
    this.#state = state;
  }

  add({ queue: { topic, topicId }, batch }: Extract<StateEvent, { kind: "stored" }>): void {
    const size = this.#sinceCut.get(topicId) ?? { bytes: 0, messages: 0 };
    this.#sinceCut.set(topicId, size);
    size.bytes += batch.bytes;
    size.messages += batch.count;
    if (size.bytes >= FULL_ARCHIVE.bytes || size.messages >= FULL_ARCHIVE.messages) this.#full.set(topicId, topic);
  }

  endEntry(): void {
    for (const [topicId, topic] of this.#full) {
      this.cuts.set(topicId, [...(this.cuts.get(topicId) ?? []), [...this.#state.topics.endsOf(topic)]]);
      this.#sinceCut.delete(topicId);
      this.#full.delete(topicId);
    }
  }
}
