/** Commits a consumer's acks together with the messages that its handlers emitted. */
import {
  checkWritableTopic,
  type EmitResult,
  type EmittingAck,
  invalid,
  isTransient,
  LIMITS,
  OrdoError,
  type QueueAssignment,
} from "@ordomq/protocol";
import type { DiskGuard } from "../leader/disk-guard.js";
import { costOf } from "../leader/entry-builder.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground, type LeadershipListener, notLeader } from "../leader/leadership.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { ClientId } from "../leader/work-scheduler.js";
import type { Admission, Cost, Release } from "../produce/admission.js";
import { formatOf } from "../state/command.js";
import type { QueueConsumeState } from "../state/queue-consume-state.js";
import type { SubscriptionName } from "../state/subscriptions.js";
import { type EmitPlan, planEntry, type Selection, selectCalls } from "./emit-plan.js";
import type { EmitTargets, Target } from "./emit-targets.js";
import { callsOf, type EmittingCall } from "./emitting-calls.js";
import type { OutboxSpace } from "./outbox-space.js";

/**
 * The most that the leader holds of acks that wait. A further one is dropped, and its consumer is asked to send it again.
 * The leader never stops reading instead, since the consumer would lose its queues without its heartbeats.
 */
const MAX_HELD_BYTES = 64 * 1024 * 1024;
/** The part of that which acks may take while they wait for room in the outbox, which can take long. */
const MAX_STALLED_BYTES = MAX_HELD_BYTES / 2;
/** An ack counts for this much beyond its records, and for this much for each entry of its lists. */
const OVERHEAD_BYTES = { ack: 1024, item: 200 } as const;
const WARN_AFTER_MS = { first: 10_000, again: 60_000 } as const;
const RETRY_MS = { held: 250, dropped: 50 } as const;
/** What the scheduler is charged, in its units of about a microsecond. */
const WORK = { ack: 30, perItem: 1, perByte: 1 / 2048 } as const;
/** Each queue may have an ack of its present epoch under way, and one of an earlier epoch. */
const MAX_UNANSWERED = 2 * LIMITS.queuesPerShard;
const NO_COST: Cost = { bytes: 0, edits: 0 };
const NOTHING_ACCEPTED: EmitResult = { accepted: 0, repeated: [], deadLettered: [], refusal: undefined, topic: "" };

/** The session of a consumer that emits. */
export interface Emitter {
  readonly name: SubscriptionName;
  readonly consumerId: string;
  readonly client: ClientId;
  /** The assignments that have an ack under way. Only the committer uses it. */
  readonly unanswered: Set<string>;
  isOpen(): boolean;
  mayPublish(topic: string): boolean;
  /** `ranges` are the offsets of the accepted calls. It is called as their entry is applied, before any later one. */
  onResult(assignment: QueueAssignment, result: EmitResult, ranges: readonly number[]): void;
  onFenced(assignment: QueueAssignment): void;
  /** The consumer has sent a malformed ack. */
  onError(error: OrdoError): void;
}

export interface CommitterParts {
  readonly leader: LeaderContext;
  readonly logFormat: LogFormatGate;
  readonly diskGuard: DiskGuard;
  readonly admission: Admission;
  readonly targets: EmitTargets;
  readonly space: OutboxSpace;
  /** Called as messages enter this topic's outbox. */
  readonly onOutboxGrown: (topic: string) => void;
}

/** One ack, from its arrival until its answer. */
interface Request {
  readonly emitter: Emitter;
  readonly assignment: QueueAssignment;
  readonly bytes: number;
  readonly arrivedAtMs: number;
  /** Null once the ack has been dropped for lack of memory. */
  ack: EmittingAck | null;
}

/** An attempt has answered the consumer, or must be repeated at once, or when the function returns true. */
type Attempt = "answered" | "again" | (() => boolean);

/**
 * Validates each ack, waits for its turn, for admission and for room in the outbox, and commits it as one entry. A queue
 * has one ack under way at a time, so a call that is refused or has to wait is never overtaken by a later one.
 */
export class EmitCommitter implements LeadershipListener {
  readonly #parts: CommitterParts;
  readonly #awaitingAdmission = new Set<(error: OrdoError) => void>();
  #heldBytes = 0;
  #stalledBytes = 0;
  #warnAtMs = -Infinity;

  constructor(parts: CommitterParts) {
    this.#parts = parts;
    parts.leader.leadership.addListener(this);
  }

  /** Throws if the queue has another ack under way. */
  commit(emitter: Emitter, ack: EmittingAck): void {
    const assignment = { queueId: ack.queueId, epoch: ack.epoch };
    if (emitter.unanswered.has(keyOf(assignment)))
      throw invalid("a queue may have only one ack with emitted messages under way");
    if (emitter.unanswered.size >= MAX_UNANSWERED) throw new OrdoError("UNAVAILABLE", "too many acks are waiting");
    emitter.unanswered.add(keyOf(assignment));
    const [bytes, arrivedAtMs] = [bytesOf(ack), this.#parts.leader.context.clock.now()];
    const request = { emitter, assignment, bytes, arrivedAtMs, ack: this.#heldBytes < MAX_HELD_BYTES ? ack : null };
    if (request.ack !== null) this.#heldBytes += bytes;
    inBackground(
      this.#serve(request).finally(() => this.#drop(request)),
      this.#parts.leader.context.halt,
    );
  }

  onLeadershipEnd(): void {
    for (const reject of this.#awaitingAdmission) reject(notLeader());
    this.#parts.space.changed.notifyAll();
  }

  async #serve(request: Request): Promise<void> {
    const { leader, space } = this.#parts;
    const { emitter } = request;
    if (request.ack === null) await leader.leadership.sleep(RETRY_MS.dropped);
    while (request.ack !== null && emitter.isOpen()) {
      const attempt = await this.#attempt(request, request.ack).catch((error: unknown) =>
        this.#onThrown(request, error),
      );
      if (attempt === "answered") return;
      if (attempt === "again") continue;
      if (this.#stalledBytes + request.bytes > MAX_STALLED_BYTES) this.#drop(request);
      const stalledBytes = request.ack === null ? 0 : request.bytes;
      const mayGoOn = (): boolean => attempt() || !emitter.isOpen() || this.#queueOf(request) === null;
      this.#stalledBytes += stalledBytes;
      do await space.changed.until(mayGoOn, RETRY_MS.held);
      while (!mayGoOn());
      this.#stalledBytes -= stalledBytes;
    }
    this.#answer(request, NOTHING_ACCEPTED, []);
  }

  async #attempt(request: Request, ack: EmittingAck): Promise<Attempt> {
    const { leader, targets, space, diskGuard } = this.#parts;
    const { emitter, assignment } = request;
    await leader.scheduler.turn(
      "produce",
      emitter.client,
      WORK.ack + WORK.perItem * itemsOf(ack) + WORK.perByte * ack.records.length,
    );
    const calls = callsOf(ack);
    let selection =
      this.#queueOf(request) && this.#select(request, calls, await this.#findTargets(emitter, calls, "cached"));
    if (selection?.result.refusal !== undefined || selection === null) {
      // A refusal is final. So it must not rest on a cached topic, or miss an entry that stores these very calls, which
      // may be on its way or be known only to a newer leader.
      await Promise.all([leader.leadership.proposalsApplied(), leader.leadership.readBarrier()]);
      selection =
        this.#queueOf(request) && this.#select(request, calls, await this.#findTargets(emitter, calls, "fresh"));
    }
    if (!emitter.isOpen()) return "answered";
    if (selection === null) {
      emitter.unanswered.delete(keyOf(assignment));
      emitter.onFenced(assignment);
      return "answered";
    }
    if (selection.open.empty) return this.#answer(request, selection.result, selection.accepted.bounds);
    if (selection.byTopic.size > 0 && diskGuard.refusesSends) return (): boolean => !diskGuard.refusesSends;
    const plan = planEntry(
      leader,
      emitter,
      assignment,
      selection,
      (topic) => targets.isLocal(topic) && !space.isReserved(topic.name),
    );
    const { outboxBytes } = plan;
    if (!space.hasRoomFor(outboxBytes)) return this.#awaitingRoom(outboxBytes);
    return this.#commit(request, selection, plan);
  }

  /** The function is made here so that it keeps nothing of the ack in memory. */
  #awaitingRoom(outboxBytes: ReadonlyMap<string, number>): Attempt {
    return (): boolean => this.#parts.space.hasRoomFor(outboxBytes);
  }

  async #commit(request: Request, { result, accepted, edits }: Selection, plan: EmitPlan): Promise<Attempt> {
    const { leader, space, onOutboxGrown } = this.#parts;
    const { operations, outboxBytes } = plan;
    space.reserve(outboxBytes, 1);
    const release = await this.#admit({ bytes: operations.reduce((sum, each) => sum + costOf(each), 0), edits });
    const finish = (): void => {
      space.reserve(outboxBytes, -1);
      release();
    };
    if (!request.emitter.isOpen()) {
      finish();
      return "answered";
    }
    return leader.leadership.commitTogether<Attempt>(operations, (applied) => {
      finish();
      if (applied.kind === "refused") return "again";
      for (const topic of outboxBytes.keys()) onOutboxGrown(topic);
      return this.#answer(request, result, accepted.bounds);
    });
  }

  /** Returns null if the consumer no longer owns the queue. */
  #select(
    request: Request,
    calls: readonly EmittingCall[],
    found: ReadonlyMap<string, Target | OrdoError>,
  ): Selection | null {
    const queue = this.#queueOf(request);
    return queue && selectCalls(this.#parts.leader, queue, calls, found);
  }

  /** Finds each topic, or the reason to refuse it. It rejects with a transient error if that cannot be told now. */
  async #findTargets(
    emitter: Emitter,
    calls: readonly EmittingCall[],
    answers: "cached" | "fresh",
  ): Promise<Map<string, Target | OrdoError>> {
    const { leader, targets, logFormat } = this.#parts;
    const found = new Map<string, Target | OrdoError>();
    if (leader.leadership.state.format < formatOf("ackAndEmit")) await logFormat.require("ackAndEmit");
    const topics = new Set<string>();
    for (const { emitted } of calls) for (const { topic } of emitted) topics.add(topic);
    for (const topic of topics) {
      try {
        checkWritableTopic(topic);
        if (!emitter.mayPublish(topic))
          throw new OrdoError("PERMISSION_DENIED", `the consumer's account lacks PUB on topic ${topic}`);
        found.set(topic, (answers === "cached" ? targets.known(topic) : undefined) ?? (await targets.find(topic)));
      } catch (error) {
        if (!(error instanceof OrdoError) || isTransient(error)) throw error;
        found.set(topic, error);
      }
    }
    return found;
  }

  #onThrown(request: Request, error: unknown): Attempt {
    const { leadership, context } = this.#parts.leader;
    if (!(error instanceof OrdoError)) throw error;
    leadership.assertActive();
    const { code, message } = error;
    if (code === "UNSUPPORTED_VERSION")
      return this.#answer(request, { ...NOTHING_ACCEPTED, refusal: { code, message } }, []);
    if (isTransient(error)) {
      this.#warnIfLate(request, message);
      const retryAtMs = context.clock.now() + RETRY_MS.held;
      return (): boolean => context.clock.now() >= retryAtMs;
    }
    request.emitter.onError(error);
    return "answered";
  }

  #warnIfLate({ emitter, arrivedAtMs }: Request, cause: string): void {
    const { clock, log } = this.#parts.leader.context;
    if (clock.now() < Math.max(this.#warnAtMs, arrivedAtMs + WARN_AFTER_MS.first)) return;
    this.#warnAtMs = clock.now() + WARN_AFTER_MS.again;
    const { group, topic } = emitter.name;
    log.warn({ group, topic, cause }, "an ack waits, since a topic that it emits to cannot be looked up");
  }

  #admit(cost: Cost): Promise<Release> {
    return new Promise((resolve, reject) => {
      const onAdmitted = (release: Release): void => {
        this.#awaitingAdmission.delete(reject);
        resolve(release);
      };
      this.#awaitingAdmission.add(reject);
      const release = this.#parts.admission.request(cost, NO_COST, onAdmitted);
      if (release !== null) onAdmitted(release);
    });
  }

  #queueOf({ emitter, assignment }: Request): QueueConsumeState | null {
    const queue = this.#parts.leader.leadership.state.subscriptions.queues(emitter.name)[assignment.queueId];
    return queue?.isOwnedBy(emitter.consumerId, assignment.epoch) === true ? queue : null;
  }

  #answer({ emitter, assignment }: Request, result: EmitResult, ranges: readonly number[]): "answered" {
    emitter.unanswered.delete(keyOf(assignment));
    emitter.onResult(assignment, result, ranges);
    return "answered";
  }

  #drop(request: Request): void {
    if (request.ack !== null) this.#heldBytes -= request.bytes;
    request.ack = null;
  }
}

function keyOf({ queueId, epoch }: QueueAssignment): string {
  return `${queueId}/${epoch}`;
}

function itemsOf({ offsets, offsetCounts, recordCounts, topicIndexes, topics, options }: EmittingAck): number {
  // A well-formed ack has no more counts than offsets.
  const offsetItems = Math.max(offsets.length, offsetCounts.length, recordCounts.length);
  return offsetItems + topicIndexes.length + topics.length + options.length;
}

function bytesOf(ack: EmittingAck): number {
  const names = [...ack.topics, ...ack.options.map(({ brokerName = "" }) => brokerName)];
  const nameBytes = names.reduce((sum, name) => sum + 2 * name.length, 0);
  return OVERHEAD_BYTES.ack + ack.records.length + nameBytes + OVERHEAD_BYTES.item * itemsOf(ack);
}
