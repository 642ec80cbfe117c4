import {
  asBuffer,
  type Batch,
  checkBatch,
  checkName,
  type Lane,
  LIMITS,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type ProducerHello,
  type Seal,
  type Stream,
} from "@ordomq/protocol";
import type { Context } from "../context.js";
import { refused, type Result } from "../state/result.js";
import { ClientStream } from "./client-stream.js";
import { checkGreeting } from "./checks.js";
import type { ProducerSessions } from "./producer-sessions.js";
import type { Tenure } from "./tenure.js";

/** Leaves room to add a batch's count and stay a safe integer. */
const MAX_SEQUENCE = 2 ** 52;

/** Checks a producer's batches, proposes them in the order they came, and answers each once it is applied. */
export class ProducerStream extends ClientStream<ProduceRequest, ProduceReply> {
  readonly #context: Context;
  readonly #sessions: ProducerSessions;
  #sessionId: string | null = null;

  constructor(context: Context, tenure: Tenure, sessions: ProducerSessions, stream: Stream<ProduceReply>) {
    super(tenure, stream, context.clock);
    this.#context = context;
    this.#sessions = sessions;
  }

  /** Only producers wait for room. A consumer has one entry in flight at most, and must be heard to keep its queues. */
  protected override get mustWait(): boolean {
    return this.tenure.busy || this.congested;
  }

  protected emptyReply(): ProduceReply {
    return { welcome: undefined, results: [] };
  }

  protected handle({ batches, seals, close }: ProduceRequest): void {
    const sessionId = this.#sessionId;
    if (sessionId === null) throw new OrdoError("INVALID_ARGUMENT", "a producer must greet, and wait for the welcome");
    if (batches.length + seals.length > LIMITS.requestItems) {
      throw new OrdoError("LIMIT_EXCEEDED", `a request may hold at most ${LIMITS.requestItems} batches and seals`);
    }
    for (const batch of batches) this.#store(sessionId, batch);
    for (const seal of seals) this.#seal(sessionId, seal);
    if (close) this.tenure.propose({ $case: "closeProducers", value: { sessionIds: [sessionId] } }, () => this.close());
  }

  protected onEnded(): void {
    if (this.#sessionId !== null) this.#sessions.detach(this.#sessionId);
  }

  protected async welcome(hello: ProducerHello): Promise<void> {
    const { config } = this.#context;
    checkGreeting(hello.greeting, config);
    const sessionId = await this.#sessions.open(hello.sessionId);
    if (this.closed) return;
    this.#sessionId = sessionId;
    this.#sessions.attach(sessionId);
    this.reply.welcome = { sessionId, maxBodyBytes: config.maxBodyBytes };
  }

  #store(sessionId: string, { requestId, lane, firstSequence, count, settledBelow, records }: Batch): void {
    const { topic, layoutId, queueId } = checkedLane(lane, firstSequence);
    try {
      checkBatch(asBuffer(records), count, this.#context.config.maxBodyBytes);
    } catch (error) {
      if (!(error instanceof OrdoError)) throw error;
      return this.#answer(requestId, refused(error.code, error.message));
    }
    const value = { sessionId, topic, layoutId, queueId, firstSequence, count, settledBelow };
    this.tenure.propose({ $case: "storeBatch", value }, (result) => this.#answer(requestId, result), records);
  }

  #seal(sessionId: string, { requestId, lane, nextSequence }: Seal): void {
    const value = { sessionId, ...checkedLane(lane, nextSequence), nextSequence };
    this.tenure.propose({ $case: "sealLane", value }, (result) => this.#answer(requestId, result));
  }

  #answer(requestId: number, result: Result): void {
    this.reply.results.push({
      requestId,
      stored: result.kind === "receipts" ? result.runs : [],
      refusal: result.kind === "refused" ? result : undefined,
    });
  }
}

function checkedLane(lane: Lane | undefined, sequence: number): Lane {
  checkName("topic", lane?.topic);
  checkName("layout id", lane.layoutId);
  if (sequence > MAX_SEQUENCE)
    throw new OrdoError("INVALID_ARGUMENT", `a sequence number may be at most ${MAX_SEQUENCE}`);
  return lane;
}
