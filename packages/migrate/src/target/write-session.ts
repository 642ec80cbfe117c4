/** A producer session on one broker group, which stores each batch once and in order through changes of leader. */
import {
  type Batch,
  type BatchReceipt,
  BrokerDefinition,
  type Delay,
  isTransient,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type TargetQueue,
  toErrorCode,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, LeaderStream, type LeaderStreamHandler } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import { TARGET_TIMEOUT_MS } from "./target-cluster.js";

const NO_REQUEST = {
  hello: undefined,
  batches: [],
  fences: [],
  close: false,
  ping: false,
  checked: [],
  answersFor: undefined,
};

export class WriteSession implements LeaderStreamHandler<ProduceRequest, ProduceReply> {
  id: string;
  maxBodyBytes = 0;
  readonly needsConnection = true;
  readonly #group: BrokerGroup;
  readonly #stream: LeaderStream<ProduceRequest, ProduceReply>;
  readonly #changed: Condition;
  readonly #unanswered = new Map<number, Batch>();
  readonly #receipts = new Map<number, BatchReceipt>();
  readonly #nextSequences = new Map<string, number>();
  #nextRequestId = 1;
  #welcomed = false;
  #ending = false;
  #failure: OrdoError | null = null;

  private constructor(routing: Cluster, brokerName: string, id: string) {
    this.id = id;
    this.#group = routing.directory.group(brokerName);
    this.#changed = new Condition(routing.clock);
    this.#stream = new LeaderStream(routing, this.#group, BrokerDefinition.methods.produce, this);
  }

  static async open(routing: Cluster, brokerName: string): Promise<WriteSession> {
    const session = new WriteSession(routing, brokerName, "");
    session.#stream.connectIfNeeded();
    await session.#until(() => session.#welcomed);
    return session;
  }

  /** Ends another process's session. Once this has resolved, no write of that process will be stored. */
  static async end(routing: Cluster, brokerName: string, id: string): Promise<void> {
    const session = new WriteSession(routing, brokerName, id);
    session.#ending = true;
    session.#stream.connectIfNeeded();
    // The leader's word that there is no such session is the proof, since a connection can also end for other reasons.
    await session.#changed.until(() => session.#failure !== null);
    if (session.#failure?.code !== "SESSION_EXPIRED") session.#throwIfFailed();
  }

  get awaitingReply(): boolean {
    return !this.#welcomed || this.#ending || this.#unanswered.size > 0;
  }

  /** A queue may have one batch under way. Any refusal ends the session. */
  async append(queue: TargetQueue, records: readonly Buffer[], delays: Delay[] = []): Promise<BatchReceipt> {
    this.#throwIfFailed();
    const [requestId, count] = [this.#nextRequestId++, records.length];
    const firstSequence = this.takeSequences(`${queue.topic}/${queue.queueMapId}/${queue.queueId}`, count);
    const numbers = { requestId, firstSequence, count, resolvedBelow: firstSequence };
    const batch = { ...numbers, queue, records: Buffer.concat(records), delays, half: false };
    this.#unanswered.set(requestId, batch);
    if (this.#welcomed) this.#stream.send({ ...NO_REQUEST, batches: [batch] });
    await this.#until(() => this.#receipts.has(requestId));
    const receipt = this.#receipts.get(requestId);
    this.#receipts.delete(requestId);
    if (receipt === undefined) throw new OrdoError("INTERNAL", "a stored batch has no receipt");
    return receipt;
  }

  /** Returns the first of the queue's next `count` sequence numbers. */
  takeSequences(queue: string, count: number): number {
    const first = this.#nextSequences.get(queue) ?? 0;
    this.#nextSequences.set(queue, first + count);
    return first;
  }

  close(): void {
    this.#fail(new OrdoError("CLOSED", "the migration has been stopped"));
  }

  hello(): ProduceRequest {
    const names = { group: "", instance: "ordo-migrate", answersChecks: false, forwards: false };
    return { ...NO_REQUEST, hello: { header: this.#group.header, sessionId: this.id, ...names } };
  }

  onReply({ welcome, results }: ProduceReply): void {
    if (welcome !== undefined) {
      [this.id, this.maxBodyBytes, this.#welcomed] = [welcome.sessionId, welcome.maxBodyBytes, true];
      for (const batch of this.#unanswered.values()) this.#stream.send({ ...NO_REQUEST, batches: [batch] });
      if (this.#ending) this.#stream.send({ ...NO_REQUEST, close: true });
    }
    for (const {
      requestId,
      stored: [receipt],
      refusal,
    } of results) {
      const topic = this.#unanswered.get(requestId)?.queue?.topic;
      if (receipt === undefined) {
        const problem = `${this.#group.name} has refused a write to ${topic}: ${refusal?.message}`;
        return this.#fail(new OrdoError(toErrorCode(refusal?.code ?? ""), problem));
      }
      if (this.#unanswered.delete(requestId)) this.#receipts.set(requestId, receipt);
    }
    this.#changed.notifyAll();
  }

  onSilence(waitedMs: number): void {
    if (waitedMs > TARGET_TIMEOUT_MS) this.#fail(new OrdoError("DEADLINE_EXCEEDED", this.#group.problem));
  }

  onLost(error: OrdoError | null): void {
    this.#welcomed = false;
    if (error !== null && !isTransient(error)) this.#fail(error);
  }

  async #until(done: () => boolean): Promise<void> {
    await this.#changed.until(() => this.#failure !== null || done());
    if (!done()) this.#throwIfFailed();
  }

  #throwIfFailed(): void {
    if (this.#failure !== null) throw this.#failure;
  }

  #fail(error: OrdoError): void {
    this.#failure ??= error;
    this.#stream.close();
    this.#changed.notifyAll();
  }
}
