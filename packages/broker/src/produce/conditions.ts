/** Decides conditional sends: a batch with an expected position is stored only if its key's last message is there. */
import {
  decodeRecord,
  type ErrorCode,
  invalid,
  messageOf,
  NO_POSITION,
  parsePosition,
  quoted,
  splitRecords,
  type StoreBatch,
} from "@ordomq/protocol";
import { BackgroundReads } from "../leader/background-reads.js";
import type { Proposal } from "../leader/entry-builder.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { NO_RECORDS, NONE } from "../state/entry-data.js";
import { type Refused, refused } from "../state/result.js";
import { type KeyWatch, KeyWatches } from "./key-watch.js";
import { lastPositionOf } from "./last-position.js";
import { refusalDuringResize, type ValidatedBatch } from "./validate-batch.js";

/** A batch is looked up at most this often, and then handed back to its producer, which sends it again. */
const MAX_LOOK_UPS = 16;
const RESENT_CODES: readonly ErrorCode[] = ["OUT_OF_SEQUENCE", "KEY_UNAVAILABLE"];

export interface Condition {
  readonly batch: StoreBatch;
  readonly orderKey: string;
  /** `NO_POSITION` if the key must have no message. */
  readonly expected: string;
}

export interface ConditionalProposal extends Proposal {
  readonly condition: Condition | null;
}

/** Throws unless the batch can have a condition. */
export function conditionOf({ command: batch, records }: ValidatedBatch, expected: string): Condition {
  if (expected !== NO_POSITION) parsePosition("expectedPosition", expected);
  const [orderKey, ...others] = new Set(splitRecords(records).map((record) => decodeRecord(record, 0).orderKey));
  if (orderKey === undefined || others.length > 0 || batch.dueAtMs.length > 0)
    throw invalid("a send with an expectedPosition needs one orderKey, and can have no delay or transaction");
  return { batch, orderKey, expected };
}

/**
 * Applying an entry reads no index, so the leader decides. It watches the key, waits until its earlier proposals are
 * applied, and looks the key up. If nothing has touched the key since, it proposes the batch in that same turn.
 *
 * A conflict goes through the log too. That proves that this node still led when it looked, and lets the state machine
 * answer the retry of a batch that has won with its receipt.
 */
export class Conditions {
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #watches: KeyWatches;
  readonly #archives: BackgroundReads;

  constructor(leader: LeaderContext, logFormat: LogFormatGate) {
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#watches = new KeyWatches(leader.leadership);
    this.#archives = new BackgroundReads(leader.context.clock);
  }

  /** Passes each proposal to `propose`, in order, as itself or as its conflict, unless it is refused here. */
  async decide(proposals: readonly ConditionalProposal[], propose: (proposal: Proposal) => void): Promise<void> {
    let rest = proposals;
    for (let lookUps = 1; rest.length > 0; lookUps++) {
      const watches = rest.map(
        ({ condition }) => condition && this.#watches.begin(condition.batch.topic, condition.orderKey),
      );
      try {
        await this.#leader.leadership.proposalsApplied();
        const used = rest.map((): string[] => []);
        const found = await Promise.all(
          rest.map(async ({ condition }, i) => condition && this.#lookUp(condition, used[i] ?? [])),
        );
        const undecided = rest.findIndex((each, i) => {
          const proposal = this.#releasingWhenDone(each, used[i] ?? []);
          return !proposeIfDecided(proposal, found[i] ?? null, watches[i] ?? null, lookUps, propose);
        });
        if (undecided > 0) lookUps = 0;
        rest = undecided < 0 ? [] : rest.slice(undecided);
      } finally {
        for (const watch of watches) if (watch !== null) this.#watches.end(watch);
      }
    }
  }

  /**
   * A batch that its producer will send again keeps what was read from archives for it. Otherwise the batches behind a
   * waiting one would use up their results in vain, and then wait in their turn, without end.
   */
  #releasingWhenDone(proposal: ConditionalProposal, used: readonly string[]): ConditionalProposal {
    if (used.length === 0) return proposal;
    const done: Proposal["done"] = (result) => {
      if (result.kind !== "refused" || !RESENT_CODES.includes(result.code))
        for (const name of used) this.#archives.release(name);
      proposal.done(result);
    };
    return { ...proposal, done };
  }

  /** Resolves with the position of the key's last message, or with the reason to refuse the batch. */
  async #lookUp({ batch, orderKey }: Condition, used: string[]): Promise<string | Refused> {
    const { leadership } = this.#leader;
    const { topics } = leadership.state;
    try {
      await this.#logFormat.require("adoptTopic");
    } catch (error) {
      leadership.assertActive();
      return refused("UNSUPPORTED_VERSION", `a send has an expectedPosition, but ${messageOf(error)}`);
    }
    const refusal = refusalDuringResize(this.#leader, batch);
    const hosted = topics.get(batch.topic);
    if (refusal !== null || hosted === undefined) return refusal ?? topics.notFound(batch.topic);
    if (hosted.topic?.order !== "strict")
      return refused("TOPIC_NOT_STRICT", `topic ${batch.topic} is not strictly ordered, which expectedPosition needs`);
    const reads = { archives: this.#archives, used };
    return lastPositionOf(this.#leader, reads, { topic: hosted.topic, versions: hosted.versions }, orderKey);
  }
}

/** Returns false if the key must be looked up again. */
function proposeIfDecided(
  proposal: ConditionalProposal,
  last: string | Refused | null,
  watch: KeyWatch | null,
  lookUps: number,
  propose: (proposal: Proposal) => void,
): boolean {
  const { condition, done } = proposal;
  if (condition === null || last === null) {
    propose(proposal);
  } else if (typeof last !== "string") {
    done(last);
  } else if (last !== condition.expected) {
    const value = { ...condition.batch, duplicates: NONE, conflict: describeConflict(condition, last) };
    propose({ change: { $case: "storeBatch", value }, records: NO_RECORDS, done });
  } else if (watch?.touched !== true) {
    propose(proposal);
  } else if (lookUps < MAX_LOOK_UPS) {
    return false;
  } else {
    done(
      refused("KEY_UNAVAILABLE", `order key ${quoted(condition.orderKey)} is too busy for its position to be checked`),
    );
  }
  return true;
}

function describeConflict({ batch, orderKey, expected }: Condition, last: string): string {
  const [found, wanted] = [last, expected].map((at) =>
    at === NO_POSITION ? "no message" : `its last message at ${at}`,
  );
  return `order key ${quoted(orderKey)} of topic ${batch.topic} has ${found}, and the send expected ${wanted}`;
}
