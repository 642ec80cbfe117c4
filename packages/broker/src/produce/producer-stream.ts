import {
  type Batch,
  checkInstance,
  checkName,
  checkRequestItems,
  type Fence,
  forwardedProducerGroup,
  isTransient,
  LIMITS,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type ProducerHello,
  type TargetQueue,
  toOrdoError,
  type TransactionCheck,
} from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import type { LeaderServices } from "../leader-services.js";
import { checkHeader } from "../leader/checks.js";
import { ClientStream } from "../leader/client-stream.js";
import { PROPOSAL_OVERHEAD_BYTES } from "../leader/leadership.js";
import type { TransactionCheckTarget } from "../scheduled/check-targets.js";
import { refused, type Result } from "../state/result.js";
import { withoutDuplicates } from "./deduplicate.js";
import { validateBatch, type ValidatedBatch } from "./validate-batch.js";

/** Leaves room to add a batch's count and stay a safe integer. */
const MAX_SEQUENCE = 2 ** 52;
const MAX_WAITING_STEPS = 64;
/** What a producer may have unanswered however busy the leader is, so that a flood holds up only those who make it. */
const SHARE_BYTES = 32 * 1024;
/** The SDK asks every member for another leader after 400 ms of silence. A crowd that did so would swamp them. */
const REASSURE_EVERY_MS = 250;
/** A leader that has applied nothing for this long is not just busy, and lets its producers look elsewhere. */
const STUCK_AFTER_MS = 1000;
/** What a producer may have been asked and not have answered. */
const MAX_OPEN_CHECKS = { count: 1000, bytes: 16 * 1024 * 1024 } as const;
/** A producer that answers checks speaks every second. One that is frozen must not use up a transaction's checks. */
const SILENT_AFTER_MS = 2500;

/** Checks a producer's batches, proposes them in the order they came, and answers each once it is applied. */
export class ProducerStream extends ClientStream<ProduceRequest, ProduceReply> implements TransactionCheckTarget {
  readonly #leader: LeaderServices;
  #hello: ProducerHello | null = null;
  /** While a batch's dedup keys are looked up, whatever came after it waits here. */
  readonly #steps: { readonly bytes: number; readonly take: () => Promise<void> | void }[] = [];
  /** The size of each, by id. */
  readonly #openChecks = new Map<number, number>();
  /** The producer groups whose transactions it can be asked about. */
  #groups: readonly string[] = [];
  #openCheckBytes = 0;
  #unansweredBytes = 0;
  #reassurer: Timer | null = null;
  #nextCheckId = 1;
  #heardAtMs = 0;

  constructor(leader: LeaderServices, stream: Stream<ProduceReply>) {
    super(leader.leadership, stream, leader.context.clock);
    this.#leader = leader;
  }

  get canTakeCheck(): boolean {
    const open = this.#openChecks.size < MAX_OPEN_CHECKS.count && this.#openCheckBytes < MAX_OPEN_CHECKS.bytes;
    const heard = this.#leader.context.clock.now() - this.#heardAtMs < SILENT_AFTER_MS;
    return open && heard && !this.congested && !this.closed;
  }

  sendCheck(check: Omit<TransactionCheck, "id">): void {
    const id = this.#nextCheckId++;
    this.#openChecks.set(id, check.record.length);
    this.#openCheckBytes += check.record.length;
    this.reply.checks.push({ ...check, id });
    this.flush();
  }

  /** Only producers wait for room. A consumer has one entry in flight at most, and must be heard to keep its queues. */
  protected override get mustWait(): boolean {
    const noRoom = this.#unansweredBytes >= SHARE_BYTES ? this.leadership.busy : this.leadership.full;
    return noRoom || this.congested || this.#steps.length > MAX_WAITING_STEPS;
  }

  protected emptyReply(): ProduceReply {
    return { welcome: undefined, results: [], checks: [], pong: false };
  }

  protected handle({ batches, fences, close, ping, checked, answersFor }: ProduceRequest): void {
    const hello = this.#hello;
    if (hello === null) throw new OrdoError("INVALID_ARGUMENT", "a producer must greet, and wait for the welcome");
    checkRequestItems({ batches, fences });
    this.#heardAtMs = this.#leader.context.clock.now();
    this.#leader.monitor.slaves.checkSlave();
    if (ping) this.reply.pong = true;
    if (answersFor !== undefined && hello.forwards)
      this.#answerFor(checkedTopics(answersFor.topics).map(forwardedProducerGroup));
    for (const id of checked) {
      this.#openCheckBytes -= this.#openChecks.get(id) ?? 0;
      this.#openChecks.delete(id);
    }
    for (const batch of batches) this.#store(hello, batch);
    for (const seal of fences) this.#seal(hello.sessionId, seal);
    if (!close) return;
    const value = { sessionIds: [hello.sessionId] };
    this.#inTurn(() => this.leadership.propose({ $case: "closeProducers", value }, () => this.close()));
  }

  protected onEnded(): void {
    this.#reassurer?.cancel();
    for (const { bytes } of this.#steps.splice(0)) this.leadership.addPendingBytes(-bytes);
    if (this.#hello === null) return;
    this.#leader.producers.detach(this.#hello);
    this.#answerFor([]);
  }

  protected async welcome(hello: ProducerHello): Promise<void> {
    const { context, producers, monitor } = this.#leader;
    checkHeader(hello.header, context.config);
    monitor.slaves.checkSlave();
    if (hello.group !== "") checkName("group", hello.group);
    if (hello.instance !== "") checkInstance(hello.instance);
    const sessionId = await producers.open(hello.sessionId);
    if (this.closed) return;
    this.#hello = { ...hello, sessionId };
    this.#heardAtMs = context.clock.now();
    producers.attach(this.#hello);
    this.reply.welcome = { sessionId, maxBodyBytes: context.config.maxBodyBytes };
    if (hello.answersChecks && !hello.forwards) this.#answerFor([hello.group]);
  }

  #answerFor(groups: readonly string[]): void {
    const { checkTargets } = this.#leader;
    for (const group of this.#groups) checkTargets.remove(group, this);
    this.#groups = groups;
    for (const group of groups) checkTargets.add(group, this);
  }

  #store(hello: ProducerHello, batch: Batch): void {
    const lane = checkedLane(batch.queue, batch.firstSequence);
    const bytes = batch.records.length;
    const answer = this.#owe(batch.requestId, bytes);
    const propose = ({ command, records }: ValidatedBatch, onApplied?: () => void): void => {
      const done = (result: Result): void => {
        onApplied?.();
        answer(result, this.leadership.state.topics.get(lane.topic)?.topic?.queueMapId !== lane.queueMapId);
      };
      this.leadership.propose({ $case: "storeBatch", value: command }, done, records);
    };
    const refuse = (error: unknown): void => {
      if (!(error instanceof OrdoError) || isTransient(error)) throw error;
      answer(refused(error.code, error.message));
    };
    try {
      this.#leader.monitor.diskGuard.checkSpace();
      const admission = validateBatch(this.#leader, hello, lane, batch);
      if (!admission.needsDedup) return this.#inTurn(() => propose(admission), bytes);
      this.#inTurn(
        () => withoutDuplicates(this.#leader, admission).then((rest) => propose(rest, rest.release), refuse),
        bytes,
      );
    } catch (error) {
      refuse(error);
    }
  }

  #seal(sessionId: string, { requestId, queue, nextSequence }: Fence): void {
    const value = { sessionId, ...checkedLane(queue, nextSequence), nextSequence };
    const answer = this.#owe(requestId, 0);
    this.#inTurn(() => this.leadership.propose({ $case: "fenceQueue", value }, answer));
  }

  #inTurn(take: () => Promise<void> | void, bytes: number = 0): void {
    if (this.closed) return;
    this.leadership.addPendingBytes(bytes);
    if (this.#steps.push({ bytes, take }) === 1) this.#takeSteps();
  }

  #takeSteps(): void {
    for (let step = this.#steps[0]; step !== undefined; step = this.#steps[0]) {
      const pending = step.take();
      if (pending instanceof Promise) {
        const goOn = (): void => {
          this.#endStep();
          this.#takeSteps();
          this.onCapacity();
        };
        return void pending.then(goOn, (error: unknown) => this.close(toOrdoError(error)));
      }
      this.#endStep();
    }
  }

  #endStep(): void {
    this.leadership.addPendingBytes(-(this.#steps.shift()?.bytes ?? 0));
  }

  /** Sends empty replies while the producer waits behind others. */
  #reassureLater(stuckMs: number): void {
    const { appliedIndex } = this.leadership;
    this.#reassurer = this.#leader.context.clock.after(REASSURE_EVERY_MS, () => {
      this.#reassurer = null;
      if (this.#unansweredBytes === 0 || this.closed) return;
      const nowStuckMs = this.leadership.appliedIndex > appliedIndex ? 0 : stuckMs + REASSURE_EVERY_MS;
      if (nowStuckMs < STUCK_AFTER_MS && !this.congested) this.speakUp();
      this.#reassureLater(nowStuckMs);
    });
  }

  /** Returns what answers the request. */
  #owe(requestId: number, recordBytes: number): (result: Result, staleLayout?: boolean) => void {
    const bytes = recordBytes + PROPOSAL_OVERHEAD_BYTES;
    this.#unansweredBytes += bytes;
    if (this.#reassurer === null) this.#reassureLater(0);
    return (result: Result, staleQueueMap: boolean = false): void => {
      const stored = result.kind === "receipts" ? result.runs : [];
      const refusal = result.kind === "refused" ? result : undefined;
      const answer = (): void => {
        this.reply.results.push({ requestId, stored, refusal, staleQueueMap });
        this.#unansweredBytes -= bytes;
        this.onCapacity();
      };
      if (refusal === undefined) this.leadership.whenSlaveAcked(answer);
      else answer();
    };
  }
}

function checkedTopics(topics: readonly string[]): readonly string[] {
  if (topics.length > LIMITS.producerTopics)
    throw new OrdoError("LIMIT_EXCEEDED", `a producer may use at most ${LIMITS.producerTopics} topics`);
  for (const topic of topics) checkName("topic", topic);
  return topics;
}

function checkedLane(lane: TargetQueue | undefined, sequence: number): TargetQueue {
  checkName("topic", lane?.topic);
  checkName("layout id", lane.queueMapId);
  if (sequence > MAX_SEQUENCE)
    throw new OrdoError("INVALID_ARGUMENT", `a sequence number may be at most ${MAX_SEQUENCE}`);
  return lane;
}
