import type { ConsumerSession, ConsumerSessionListener, LocalBrokerApi } from "@ordomq/broker";
import {
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  invalid,
  type OrdoError,
  type QueueAssignment,
  type QueueEvent,
} from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import { ClientStream } from "./client-stream.js";

/** Translates between the frames of one `Consume` stream and the consumer's session in the broker. */
export class ConsumerStream extends ClientStream<ConsumeRequest, ConsumeReply> {
  readonly #api: LocalBrokerApi;
  readonly #stream: Stream<ConsumeReply>;
  #session: ConsumerSession | null = null;
  #hasReply = false;
  #writeScheduled = false;

  constructor(stream: Stream<ConsumeReply>, api: LocalBrokerApi, clock: Clock) {
    super(stream, api.brokerName, clock);
    this.#api = api;
    this.#stream = stream;
  }

  override onDrain(): void {
    super.onDrain();
    this.#session?.resume();
  }

  protected emptyReply(): ConsumeReply {
    this.#hasReply = true;
    return { welcome: undefined, pong: 0, events: [], topic: undefined };
  }

  protected onHello(consumer: ConsumerHello): void {
    this.#session = this.#api.openConsumer(consumer, this.#listener());
  }

  protected onRequest({ ping, acks, emitting, failures, releases, leave }: ConsumeRequest): void {
    const session = this.#session;
    if (session === null) throw invalid("a consumer's first request must be its hello");
    session.heartbeat();
    if (ping > 0) this.nextReply().pong = ping;
    for (const ack of acks) session.acknowledge(ack);
    for (const ack of emitting?.acks ?? []) session.emit(ack);
    for (const failure of failures) session.fail(failure);
    if (leave) session.leave();
    else session.release(releases);
  }

  protected onEnded(): void {
    this.#session?.close();
  }

  protected override close(error: OrdoError | null): void {
    this.#write();
    super.close(error);
  }

  /** A frame without messages waits for its turn in the leader's scheduler, and gathers further events meanwhile. */
  protected override flush(): void {
    if (!this.#hasReply || this.#writeScheduled) return;
    this.#writeScheduled = true;
    this.#session?.scheduleWrite(() => {
      this.#writeScheduled = false;
      this.#write();
    });
  }

  #write(): void {
    this.#hasReply = false;
    super.flush();
  }

  #listener(): ConsumerSessionListener {
    const isCongested = (): boolean => this.congested;
    return {
      connection: this.#stream.connection,
      get congested(): boolean {
        return isCongested();
      },
      mayPublish: (topic): boolean => this.#stream.mayPublish?.(topic) ?? true,
      onOpened: (welcome): void => void (this.nextReply().welcome = { ...welcome, takesEmits: true }),
      onAssigned: (assignment, value): void => this.#emit(assignment, { $case: "assigned", value }),
      onRevoked: (assignment): void => this.#emit(assignment, { $case: "revoked", value: true }),
      onMessages: (assignment, value): void => this.#emit(assignment, { $case: "delivered", value }),
      flush: (onSent): void => {
        this.#write();
        if (this.#stream.whenSent === undefined) onSent();
        else this.#stream.whenSent(onSent);
      },
      onAcked: (assignment, value): void => this.#emit(assignment, { $case: "acked", value }),
      onEmitted: (assignment, value): void => this.#emit(assignment, { $case: "emitted", value }),
      onFailed: (assignment, value): void => this.#emit(assignment, { $case: "failed", value }),
      onWithdrawn: (assignment, value): void => this.#emit(assignment, { $case: "withdrawn", value }),
      onUnreadable: (assignment, value): void => this.#emit(assignment, { $case: "unreadable", value }),
      onTopicChanged: (topic): void => void (this.nextReply().topic = topic),
      onClosed: (error): void => this.close(error ?? null),
    };
  }

  #emit({ queueId, epoch }: QueueAssignment, what: QueueEvent["what"]): void {
    this.nextReply().events.push({ queueId, epoch, what });
  }
}
