import type { AppendResult, LocalBrokerApi, ProducerListener, ProducerSession } from "@ordomq/broker";
import {
  checkRequestItems,
  invalid,
  type OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type ProducerHello,
  type TransactionCheck,
  unpackBatches,
} from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import { ClientStream } from "./client-stream.js";

/** Translates between the frames of a Produce stream and a producer's session. */
export class ProducerStream extends ClientStream<ProduceRequest, ProduceReply> implements ProducerListener {
  readonly #api: LocalBrokerApi;
  readonly #stream: Stream<ProduceReply>;
  #session: ProducerSession | null = null;

  constructor(stream: Stream<ProduceReply>, api: LocalBrokerApi, clock: Clock) {
    super(stream, api.brokerName, clock);
    this.#api = api;
    this.#stream = stream;
  }

  mayPublish(topic: string): boolean {
    return this.#stream.mayPublish?.(topic) ?? true;
  }

  onCheck(check: TransactionCheck): void {
    this.nextReply().checks.push(check);
    this.flush();
  }

  onKeepalive(): void {
    this.nextReply();
  }

  onCapacity(): void {
    this.updateFlowControl();
  }

  onClosed(error: OrdoError | null): void {
    this.close(error);
  }

  protected override get mustWait(): boolean {
    return this.congested || this.#session?.mustWait === true;
  }

  protected emptyReply(): ProduceReply {
    return { welcome: undefined, results: [], checks: [], pong: false, packed: undefined };
  }

  protected async onHello(hello: ProducerHello): Promise<void> {
    const session = await this.#api.openProducer(hello, this);
    if (this.closed) return session.disconnect();
    this.#session = session;
    session.heartbeat();
    this.nextReply().welcome = {
      sessionId: session.sessionId,
      maxBodyBytes: session.maxBodyBytes,
      takesPacked: true,
      takesConditions: true,
    };
    this.updateFlowControl();
  }

  protected onRequest(request: ProduceRequest): void {
    const { packed, batches, fences, close, ping, checked, answersFor } = request;
    const session = this.#session;
    if (session === null) throw invalid("a producer must send a hello, and wait for the welcome");
    checkRequestItems(request);
    const unpacked = packed === undefined ? [] : unpackBatches(packed);
    session.heartbeat();
    if (ping) this.nextReply().pong = true;
    if (answersFor !== undefined) session.answerChecksFor(answersFor);
    for (const id of checked) session.finishCheck(id);
    for (const batch of unpacked) session.append(batch, this.#packingResponderTo(batch.requestId));
    for (const batch of batches) session.append(batch, this.#responderTo(batch.requestId));
    for (const fence of fences) session.fence(fence, this.#responderTo(fence.requestId));
    if (close) session.end();
  }

  protected onEnded(): void {
    this.#session?.disconnect();
  }

  #responderTo(requestId: number): (result: AppendResult) => void {
    return (result): void => this.#respond(requestId, result);
  }

  #packingResponderTo(requestId: number): (result: AppendResult) => void {
    return (result): void => {
      const reply = this.nextReply();
      const receipt = result.stored[0];
      // The producer reads the packed receipts first. Behind a result that is not packed, one would overtake it.
      if (receipt === undefined || receipt.duplicates.length > 0 || result.staleQueueMap || reply.results.length > 0)
        return this.#respond(requestId, result);
      reply.packed ??= { requestIds: [], offsets: [], generation: receipt.generation ?? 0 };
      if (reply.packed.generation !== receipt.generation) return this.#respond(requestId, result);
      reply.packed.requestIds.push(requestId);
      reply.packed.offsets.push(receipt.offset);
    };
  }

  #respond(requestId: number, { stored, refusal, staleQueueMap }: AppendResult): void {
    this.nextReply().results.push({ requestId, stored, refusal, staleQueueMap });
  }
}
