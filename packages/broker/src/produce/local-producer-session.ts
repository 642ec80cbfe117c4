/** The leader's side of a producer session, which turns the producer's batches into log entries. */
import {
  type AnsweredChecks,
  type Batch,
  checkName,
  type Fence,
  forwardedProducerGroup,
  isTransient,
  LIMITS,
  OrdoError,
  type TargetQueue,
  toOrdoError,
} from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { DiskGuard } from "../leader/disk-guard.js";
import { OPERATION_OVERHEAD_BYTES, type Proposal } from "../leader/entry-builder.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { type Leadership, type LeadershipListener, notLeader } from "../leader/leadership.js";
import type { SlaveRegistry } from "../leader/slave-registry.js";
import type { TransactionCheckTargets } from "../scheduled/check-targets.js";
import type { Change } from "../state/command.js";
import { NO_RECORDS } from "../state/entry-data.js";
import { generationAt } from "../state/generations.js";
import { refused, type Result } from "../state/result.js";
import type { Admission } from "./admission.js";
import { CheckChannel } from "./check-channel.js";
import { conditionOf, type Conditions } from "./conditions.js";
import { dedupCheckOf } from "./deduplicate.js";
import type { AppendResult, ProducerListener, ProducerOptions, ProducerSession } from "./producer-session.js";
import { ProposalQueue } from "./proposal-queue.js";
import type { ProducerRegistry } from "./producer-registry.js";
import { validateBatch, validateQueue } from "./validate-batch.js";

/** The leader stops reading from a producer that has this much waiting to be proposed. */
const MAX_WAITING_BYTES = 2 * 1024 * 1024;
/**
 * A producer may have this much unanswered while the leader is busy, so that backpressure slows only the producers that
 * cause the load.
 */
const FAIR_SHARE_BYTES = 32 * 1024;
/** After 400 ms of silence the SDK asks every member for a new leader. Many producers doing so would overload them. */
const KEEPALIVE_EVERY_MS = 250;
/**
 * A leader that has applied nothing for this long is stuck. It sends no keepalives, so its producers look for a new
 * leader.
 */
const STUCK_AFTER_MS = 1000;

/** The parts of the leader that a producer's session uses. */
export interface SessionDependencies {
  readonly leader: LeaderContext;
  readonly admission: Admission;
  readonly conditions: Conditions;
  readonly registry: ProducerRegistry;
  readonly checkTargets: TransactionCheckTargets;
  readonly diskGuard: DiskGuard;
  readonly slaves: SlaveRegistry;
}

/**
 * A producer's session on the leader. It validates each batch, drops messages whose dedup keys are stored already,
 * proposes the batches in call order, and reports each result once the entry is applied.
 */
export class LocalProducerSession implements ProducerSession, LeadershipListener {
  readonly #dependencies: SessionDependencies;
  readonly #leadership: Leadership;
  readonly #options: ProducerOptions;
  readonly #listener: ProducerListener;
  readonly #proposals: ProposalQueue;
  readonly #checks: CheckChannel;
  #lastValidQueue: TargetQueue | undefined;
  #unansweredBytes = 0;
  #keepalive: Timer | null = null;
  #closed = false;

  /** The session that `options` names must be in the log. */
  constructor(dependencies: SessionDependencies, options: ProducerOptions, listener: ProducerListener) {
    const { leader, admission, conditions, registry, checkTargets } = dependencies;
    this.#dependencies = dependencies;
    this.#leadership = leader.leadership;
    this.#options = options;
    this.#listener = listener;
    this.#proposals = new ProposalQueue(leader, admission, conditions, {
      onProgress: (): void => this.onCapacity(),
      onError: (error): void => this.#close(toOrdoError(error)),
    });
    this.#checks = new CheckChannel(checkTargets, leader.context.clock, listener);
    leader.leadership.addListener(this);
    registry.attach(options);
    if (options.answersChecks && !options.forwards) this.#checks.answerFor([options.group]);
  }

  get sessionId(): string {
    return this.#options.sessionId;
  }

  get maxBodyBytes(): number {
    return this.#dependencies.leader.context.config.maxBodyBytes;
  }

  /**
   * Only producers get backpressure. A consumer has at most one entry in flight, and loses its queues if the leader
   * stops reading its heartbeats.
   */
  get mustWait(): boolean {
    const overloaded = this.#unansweredBytes >= FAIR_SHARE_BYTES ? this.#leadership.busy : this.#leadership.full;
    return overloaded || this.#proposals.waitingBytes > MAX_WAITING_BYTES;
  }

  heartbeat(): void {
    this.#checks.heartbeat();
    this.#dependencies.slaves.checkSlave();
  }

  append(batch: Omit<Batch, "requestId">, done: (result: AppendResult) => void): void {
    if (this.#closed) return;
    const { leader, diskGuard } = this.#dependencies;
    const queue = (this.#lastValidQueue = validateQueue(batch.queue, batch.firstSequence, this.#lastValidQueue));
    const respond = this.#trackRequest(batch.records.length, done, queue);
    try {
      diskGuard.checkSpace();
      const validated = validateBatch(leader, this.#options, queue, batch);
      const { command: value, records, edits, needsDedup } = validated;
      const dedup = needsDedup ? dedupCheckOf(validated) : null;
      const condition = batch.expectedPosition === undefined ? null : conditionOf(validated, batch.expectedPosition);
      this.#proposals.add({ change: { $case: "storeBatch", value }, records, done: respond, edits, dedup, condition });
    } catch (error) {
      if (!(error instanceof OrdoError) || isTransient(error)) throw error;
      respond(refused(error.code, error.message));
    }
  }

  fence({ queue, nextSequence }: Omit<Fence, "requestId">, done: (result: AppendResult) => void): void {
    if (this.#closed) return;
    const value = { sessionId: this.sessionId, ...validateQueue(queue, nextSequence), nextSequence };
    this.#propose({ $case: "fenceQueue", value }, this.#trackRequest(0, done, value));
  }

  answerChecksFor({ topics, classic }: AnsweredChecks): void {
    if (this.#closed || !this.#options.forwards) return;
    if (topics.length > LIMITS.producerTopics)
      throw new OrdoError("LIMIT_EXCEEDED", `a producer may use at most ${LIMITS.producerTopics} topics`);
    for (const topic of topics) checkName("topic", topic);
    for (const { group } of classic) checkName("group", group);
    this.#checks.answerFor(topics.map(forwardedProducerGroup), classic);
  }

  finishCheck(id: number): void {
    this.#checks.finish(id);
  }

  end(): void {
    if (this.#closed) return;
    const value = { sessionIds: [this.sessionId] };
    this.#propose({ $case: "closeProducers", value }, () => this.#close(null));
  }

  disconnect(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#leadership.removeListener(this);
    this.#keepalive?.cancel();
    this.#proposals.close();
    this.#dependencies.registry.detach(this.#options);
    this.#checks.answerFor([]);
  }

  onCapacity(): void {
    if (!this.#closed) this.#listener.onCapacity();
  }

  onLeadershipEnd(): void {
    this.#close(notLeader());
  }

  #close(error: OrdoError | null): void {
    if (this.#closed) return;
    this.disconnect();
    this.#listener.onClosed(error);
  }

  #propose(change: Change, done: (result: Result) => void): void {
    this.#proposals.add({ change, records: NO_RECORDS, done, edits: 0, dedup: null, condition: null });
  }

  /** Counts a request as unanswered, and returns the function that answers it. */
  #trackRequest(recordBytes: number, done: (result: AppendResult) => void, queue: TargetQueue): Proposal["done"] {
    const bytes = recordBytes + OPERATION_OVERHEAD_BYTES;
    this.#unansweredBytes += bytes;
    if (this.#keepalive === null) this.#scheduleKeepalive(0);
    return (result): void => {
      const hosted = this.#leadership.state.topics.get(queue.topic);
      const stored = (result.kind === "receipts" ? result.receipts : []).map(
        ({ firstSequence, count, offset, duplicates }) => {
          const generation = generationAt(hosted, queue.queueId, offset).number;
          return { firstSequence, count, offset, duplicates, generation };
        },
      );
      const refusal = result.kind === "refused" ? result : undefined;
      const staleQueueMap = hosted?.topic?.queueMapId !== queue.queueMapId;
      const respond = (): void => {
        const wasHeavy = this.#unansweredBytes >= FAIR_SHARE_BYTES;
        this.#unansweredBytes -= bytes;
        if (!this.#closed) done({ stored, refusal, staleQueueMap });
        if (wasHeavy && this.#unansweredBytes < FAIR_SHARE_BYTES) this.onCapacity();
      };
      if (refusal === undefined) this.#leadership.whenSlaveAcked(respond);
      else respond();
    };
  }

  #scheduleKeepalive(stuckMs: number): void {
    const { appliedIndex } = this.#leadership;
    this.#keepalive = this.#dependencies.leader.context.clock.after(KEEPALIVE_EVERY_MS, () => {
      this.#keepalive = null;
      if (this.#unansweredBytes === 0) return;
      const nowStuckMs = this.#leadership.appliedIndex > appliedIndex ? 0 : stuckMs + KEEPALIVE_EVERY_MS;
      this.#scheduleKeepalive(nowStuckMs);
      if (nowStuckMs < STUCK_AFTER_MS && !this.#listener.congested) this.#listener.onKeepalive();
    });
  }
}
