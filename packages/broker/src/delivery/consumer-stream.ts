import {
  type Ack,
  checkName,
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  type Delivery,
  type HostedTopic,
  type Lease,
  OrdoError,
  type Stream,
} from "@ordomq/protocol";
import type { Context } from "../context.js";
import { ClientStream } from "../leader/client-stream.js";
import type { Tenure } from "../leader/tenure.js";
import { type Attendee, type Coordinator, LEASE_MS } from "./coordinator.js";
import type { Dispatcher } from "./dispatcher.js";
import { Feeder } from "./feeder.js";
import { subscribe } from "./subscribe.js";

/** A frame goes out early once it is this large. */
const FRAME_BYTES = 512 * 1024;

interface Membership {
  readonly hello: ConsumerHello;
  readonly hosted: HostedTopic;
  readonly coordinator: Coordinator;
  readonly feeder: Feeder;
}

/** Speaks the consume protocol for one consumer: subscribes it, relays its leases, and commits its acks. */
export class ConsumerStream extends ClientStream<ConsumeRequest, ConsumeReply> implements Attendee {
  readonly #context: Context;
  readonly #dispatcher: Dispatcher;
  #membership: Membership | null = null;
  #frameBytes = 0;
  /** Acks gather here while the last ones commit, so a consumer has one entry in flight however fast it works. */
  readonly #waitingAcks = new Map<number, Ack>();
  #committingAcks = false;

  constructor(context: Context, tenure: Tenure, dispatcher: Dispatcher, stream: Stream<ConsumeReply>) {
    super(tenure, stream, context.clock);
    this.#context = context;
    this.#dispatcher = dispatcher;
  }

  grant(lease: Lease, offset: number): void {
    if (this.#membership?.feeder.start(lease, offset)) this.reply.grants.push({ ...lease, nextOffset: offset });
  }

  revoke(queueId: number): void {
    const lease = this.#membership?.feeder.stop(queueId);
    if (lease) this.reply.revocations.push(lease);
  }

  hasReleased(lease: Lease): boolean {
    return this.#membership?.feeder.hasReleased(lease) === true;
  }

  onStored(queueId: number): void {
    this.#membership?.feeder.wake(queueId);
  }

  dismiss(cleanly: boolean): void {
    this.close(cleanly ? undefined : new OrdoError("UNAVAILABLE", "the consumer's session has ended"));
  }

  override onDrain(): void {
    super.onDrain();
    this.#membership?.feeder.wake();
  }

  protected emptyReply(): ConsumeReply {
    this.#frameBytes = 0;
    return { welcome: undefined, pong: 0, acked: [], grants: [], deliveries: [], revocations: [] };
  }

  protected handle({ acks, releases, ping, leave }: ConsumeRequest): void {
    const membership = this.#membership;
    if (membership === null) throw new OrdoError("INVALID_ARGUMENT", "only a welcomed consumer may speak");
    const { coordinator, feeder, hosted } = membership;
    const { consumerId } = membership.hello;
    coordinator.heard(consumerId);
    if (ping > 0) this.reply.pong = ping;
    for (const ack of acks) {
      if (ack.nextOffset > (hosted.queueEnds[ack.queueId] ?? -1)) {
        throw new OrdoError("INVALID_ARGUMENT", `queue ${ack.queueId} does not reach offset ${ack.nextOffset}`);
      }
      feeder.acked(ack);
      this.#waitingAcks.set(ack.queueId, ack);
    }
    this.#commitAcks(membership.hello);
    for (const lease of releases) feeder.release(lease);
    if (leave) {
      this.#membership = null;
      coordinator.leave(consumerId, this);
    } else if (releases.length > 0) {
      coordinator.rebalance();
    }
  }

  protected onEnded(): void {
    this.#membership?.coordinator.lost(this.#membership.hello.consumerId, this);
  }

  protected async welcome(hello: ConsumerHello): Promise<void> {
    const { topic, consumerId } = hello;
    checkName("consumer id", consumerId);
    await subscribe(this.tenure, this.#context.config, hello);
    if (this.closed) return;
    const hosted = this.tenure.state.topics.get(topic);
    if (hosted === undefined) throw new OrdoError("TOPIC_NOT_FOUND", this.tenure.state.topics.notFound(topic).message);
    const coordinator = this.#dispatcher.coordinatorOf(hello);
    const feeder = new Feeder(topic, hosted, this.#dispatcher.reader, {
      hasRoom: (): boolean => !this.closed && !this.congested && this.#membership !== null,
      deliver: (delivery): void => this.#deliver(delivery),
    });
    this.#membership = { hello, hosted, coordinator, feeder };
    this.reply.welcome = { leaseMs: LEASE_MS };
    coordinator.join(consumerId, this);
  }

  #deliver(delivery: Delivery): void {
    this.reply.deliveries.push(delivery);
    this.#frameBytes += delivery.records.length;
    if (this.#frameBytes >= FRAME_BYTES) this.flush();
  }

  #commitAcks(hello: ConsumerHello): void {
    if (this.#committingAcks || this.#waitingAcks.size === 0) return;
    const { group, topic, consumerId } = hello;
    const acks = [...this.#waitingAcks.values()];
    this.#waitingAcks.clear();
    this.#committingAcks = true;
    this.tenure.propose({ $case: "acknowledge", value: { group, topic, consumerId, acks } }, (result) => {
      this.#committingAcks = false;
      if (result.kind === "acknowledged") this.reply.acked.push(...result.results);
      this.#commitAcks(hello);
    });
  }
}
