import {
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  invalid,
  type QueueAssignment,
  type QueueEvent,
} from "@ordomq/protocol";
import type { Stream } from "@ordomq/transport";
import { checkHeader } from "../leader/checks.js";
import { ClientStream } from "../leader/client-stream.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ConsumerSession, ConsumerSessionListener } from "./assignment/session-api.js";
import type { ConsumeService } from "./consume-service.js";

/** A frame goes out early once its records are this large. */
const FRAME_BYTES = 512 * 1024;

/** Translates between the frames of one `Consume` stream and the consumer's session in the broker. */
export class ConsumerStream extends ClientStream<ConsumeRequest, ConsumeReply> {
  readonly #leader: LeaderContext;
  readonly #api: Pick<ConsumeService, "openConsumer">;
  #session: ConsumerSession | null = null;
  #frameBytes = 0;

  constructor(leader: LeaderContext, api: Pick<ConsumeService, "openConsumer">, stream: Stream<ConsumeReply>) {
    super(leader.leadership, stream, leader.context.clock);
    this.#leader = leader;
    this.#api = api;
  }

  override onDrain(): void {
    super.onDrain();
    this.#session?.resume();
  }

  protected emptyReply(): ConsumeReply {
    this.#frameBytes = 0;
    return { welcome: undefined, pong: 0, events: [], topic: undefined };
  }

  protected async welcome({ header, ...consumer }: ConsumerHello): Promise<void> {
    checkHeader(header, this.#leader.context.config);
    this.#session = this.#api.openConsumer(consumer, this.#listener());
  }

  protected handle({ ping, acks, failures, releases, leave }: ConsumeRequest): void {
    const session = this.#session;
    if (session === null) throw invalid("a consumer's first request must be its hello");
    session.heartbeat();
    if (ping > 0) this.reply.pong = ping;
    for (const ack of acks) session.acknowledge(ack);
    for (const failure of failures) session.fail(failure);
    if (leave) session.leave();
    else session.release(releases);
  }

  protected onEnded(): void {
    this.#session?.close();
  }

  #listener(): ConsumerSessionListener {
    const isCongested = (): boolean => this.congested;
    return {
      get congested(): boolean {
        return isCongested();
      },
      onOpened: (welcome): void => void (this.reply.welcome = welcome),
      onAssigned: (assignment, value): void => this.#emit(assignment, { $case: "assigned", value }),
      onRevoked: (assignment): void => this.#emit(assignment, { $case: "revoked", value: true }),
      onMessages: (assignment, value): void => {
        this.#emit(assignment, { $case: "delivered", value });
        this.#frameBytes += value.records.length;
        if (this.#frameBytes >= FRAME_BYTES) this.flush();
      },
      onAcked: (assignment, value): void => this.#emit(assignment, { $case: "acked", value }),
      onFailed: (assignment, value): void => this.#emit(assignment, { $case: "failed", value }),
      onWithdrawn: (assignment, value): void => this.#emit(assignment, { $case: "withdrawn", value }),
      onTopicChanged: (topic): void => void (this.reply.topic = topic),
      onClosed: (error): void => this.close(error),
    };
  }

  #emit({ queueId, epoch }: QueueAssignment, what: QueueEvent["what"]): void {
    this.reply.events.push({ queueId, epoch, what });
  }
}
