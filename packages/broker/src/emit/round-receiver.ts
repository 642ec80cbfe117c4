/** Stores the rounds that the leaders of broker groups forward from their outboxes, this one's included. */
import {
  type Batch,
  checkName,
  type ForwardReply,
  type ForwardRequest,
  invalid,
  LIMITS,
  OrdoError,
  type Refusal,
  type TargetQueue,
} from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { ProduceService } from "../produce/produce-service.js";
import type { AppendResult, ProducerListener, ProducerSession } from "../produce/producer-session.js";
import { outboxSessionId } from "../state/producers.js";
import type { EmitTargets } from "./emit-targets.js";

/** A round has fewer messages than this, and so fewer batches. */
const MAX_BATCHES = 2 * LIMITS.emitMessages;

export type Round = Omit<ForwardRequest, "header">;
type NumberedBatch = Omit<Batch, "requestId"> & { readonly queue: TargetQueue };

/**
 * Runs a round through an ordinary producer session, which stores each batch once and in order, and applies dedup keys,
 * delays and the limits on sends. If any batch is refused, the receiver fences the round, so its answer is final.
 */
export class RoundReceiver {
  readonly #leader: LeaderContext;
  readonly #produce: ProduceService;
  readonly #logFormat: LogFormatGate;
  readonly #targets: EmitTargets;
  /** The sessions that are storing a round. */
  readonly #busy = new Set<string>();

  constructor(leader: LeaderContext, produce: ProduceService, logFormat: LogFormatGate, targets: EmitTargets) {
    this.#leader = leader;
    this.#produce = produce;
    this.#logFormat = logFormat;
    this.#targets = targets;
  }

  async receive(round: Round): Promise<ForwardReply> {
    const { topic, source, sourceClusterEpoch } = round;
    checkName("topic", topic);
    if (source.length > LIMITS.addressLength || round.batches.length > MAX_BATCHES)
      throw invalid("the round is over the limits of an outbox");
    await this.#logFormat.require("ackAndEmit");
    const sessionId = outboxSessionId(topic, source, sourceClusterEpoch);
    if (this.#busy.has(sessionId) || this.#leader.leadership.full)
      throw new OrdoError("UNAVAILABLE", "the leader is busy with earlier sends");
    this.#busy.add(sessionId);
    let session: ProducerSession | undefined;
    try {
      return await new Promise<ForwardReply>((resolve, reject) => {
        this.#produce
          .openOutboxSession(sessionId, listenerOf(reject))
          .then((opened) => this.#store((session = opened), round))
          .then(resolve, reject);
      });
    } finally {
      session?.disconnect();
      this.#busy.delete(sessionId);
    }
  }

  async #store(session: ProducerSession, round: Round): Promise<ForwardReply> {
    const { batches, ends } = numbered(round);
    const { topics } = this.#leader.leadership.state;
    const own = topics.get(round.topic)?.topic;
    // A round of a deleted topic must stay out of a new one of that name.
    if (own !== undefined && topics.wasDeleted({ ...own, revision: round.topicRevision }))
      return { stored: batches.map(() => false), refusal: topics.notFound(round.topic) };
    const fence = (queueId: number, nextSequence: number): Promise<AppendResult> =>
      answerOf((done) => session.fence({ queue: queueOf(round, queueId), nextSequence }, done));
    // A batch that the state machine would refuse is not proposed, since its records would take space in the log.
    const refusals = new Map([...ends.keys()].map((queueId) => [queueId, this.#refusalOf(queueOf(round, queueId))]));
    // The rounds between may have gone to other queues, so a fence first moves each queue's sequence number here.
    const skips = [...ends.keys()].map((queueId) => fence(queueId, round.firstSequence));
    const appends = batches.map(async (batch) => {
      const refusal = refusals.get(batch.queue.queueId);
      return refusal ?? (await answerOf((done) => session.append(batch, done))).refusal;
    });
    const [refusalsOfBatches] = await Promise.all([Promise.all(appends), Promise.all(skips)]);
    const refusal = refusalsOfBatches.find((each) => each !== undefined);
    if (refusal === undefined) return { stored: batches.map(() => true), refusal };
    const stored = new Set<string>();
    const fenceRound = async ([queueId, end]: [number, number]): Promise<void> => {
      const result = await fence(queueId, end);
      if (result.refusal !== undefined) throw new OrdoError("UNAVAILABLE", result.refusal.message);
      for (const { firstSequence } of result.stored) stored.add(`${queueId}/${firstSequence}`);
    };
    await Promise.all([...ends].map(fenceRound));
    return {
      stored: batches.map(({ queue, firstSequence }) => stored.has(`${queue.queueId}/${firstSequence}`)),
      refusal,
    };
  }

  #refusalOf({ topic, queueMapId, queueId }: TargetQueue): Refusal | undefined {
    const hosted = this.#leader.leadership.state.topics.writable(topic, queueMapId, queueId);
    return "kind" in hosted ? hosted : this.#targets.describe(topic).refusal;
  }
}

/** Numbers the round's messages in each queue. `ends` has the number after each queue's last. */
function numbered(round: Round): { batches: NumberedBatch[]; ends: Map<number, number> } {
  const ends = new Map<number, number>();
  const batches = round.batches.map(({ queueId, count, records, dueAtMs }) => {
    const firstSequence = ends.get(queueId) ?? round.firstSequence;
    ends.set(queueId, firstSequence + count);
    const delays = dueAtMs.map((value) => ({ by: { $case: "atMs", value } }) as const);
    const queue = queueOf(round, queueId);
    return { queue, firstSequence, count, resolvedBelow: round.firstSequence, records, delays, half: false };
  });
  return { batches, ends };
}

function queueOf({ topic, queueMapId }: Round, queueId: number): TargetQueue {
  return { topic, queueMapId, queueId };
}

function answerOf(request: (done: (result: AppendResult) => void) => void): Promise<AppendResult> {
  return new Promise(request);
}

/** A round is handed to its session all at once, and has no transactions, so only the session's end matters. */
function listenerOf(onClosed: (error: OrdoError | null) => void): ProducerListener {
  return { congested: false, mayPublish: () => false, onCheck() {}, onKeepalive() {}, onCapacity() {}, onClosed };
}
