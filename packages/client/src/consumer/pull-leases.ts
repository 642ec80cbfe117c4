import { OrdoError } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import { describeQueue, type Message } from "../message.js";
import type { Emitted } from "./emitted-messages.js";
import type { InFlightMessage } from "./in-flight-message.js";

interface Lease {
  readonly inFlight: InFlightMessage;
  timer: Timer | null;
  ended: "acknowledged" | "failed" | "expired" | "dropped" | null;
  /** If the message was acknowledged with emitted messages, all the messages of that ack. */
  emittedWith: readonly InFlightMessage[] | null;
}

/**
 * Times the leases on the messages that `poll` has returned. A message that is not acknowledged in time counts as
 * failed.
 */
export class PullLeases {
  readonly #clock: Clock;
  /** A lease that has ended is remembered for as long as the application keeps its message. */
  readonly #byMessage = new WeakMap<Message, Lease>();
  readonly #open = new Set<Lease>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  begin(inFlight: InFlightMessage, ms: number): Message {
    const lease = { inFlight, timer: null, ended: null, emittedWith: null };
    this.#byMessage.set(inFlight.message, lease);
    this.#open.add(lease);
    this.#expireAfter(lease, ms);
    inFlight.onInvalidated = (): void => this.#drop(lease);
    return inFlight.message;
  }

  /** Throws if the message's lease has ended in any way other than `wanted`. */
  check(message: Message, wanted: Lease["ended"]): InFlightMessage {
    const { inFlight, ended } = this.#find(message);
    if (ended === null || (inFlight.refusal === undefined ? ended : "failed") === wanted) return inFlight;
    if (inFlight.refusal !== undefined) throw refusal(inFlight.refusal.code, inFlight.refusal.message);
    const which = `offset ${message.offset} of ${describeQueue(message)}`;
    if (ended === "acknowledged") throw refusal("ALREADY_DECIDED", `${which} has been acknowledged`);
    if (inFlight.invalidated === "withdrawn")
      throw refusal("ALREADY_DECIDED", `${which} was moved to the dead letters`);
    if (inFlight.invalidated === "lost")
      throw refusal("QUEUE_LOST", `${which} cannot be acknowledged, because its queue moved to another consumer`);
    if (inFlight.invalidated === "reset")
      throw refusal("QUEUE_LOST", `${which} was delivered before its queue was reset`);
    const why =
      inFlight.invalidated === "overtaken"
        ? "an earlier message failed"
        : `it was ${ended === "expired" ? "not acknowledged in time" : "rejected with nack or released by close"}`;
    throw refusal("LEASE_EXPIRED", `the lease on ${which} has ended, because ${why}`);
  }

  acknowledge(message: Message): void {
    const lease = this.#find(message);
    if (this.#end(lease, "acknowledged")) lease.inFlight.orderingGroup.ackTarget.acknowledge(lease.inFlight);
  }

  /** Repeating the ack of the same messages emits nothing more, so an application may repeat one that timed out. */
  acknowledgeEmitting(list: readonly Message[], emitted: Emitted, retryDelayMs: number | undefined): void {
    const leases = [...new Set(list)].map((message) => this.#find(message));
    const [first] = leases;
    const ackTarget = first?.inFlight.orderingGroup.ackTarget;
    if (ackTarget === undefined || leases.some(({ inFlight }) => inFlight.orderingGroup.ackTarget !== ackTarget))
      throw refusal(
        "INVALID_ARGUMENT",
        "an ack with emit is atomic, so it needs one or more messages of a single queue",
      );
    const earlier = first?.emittedWith;
    if (earlier?.length === leases.length && leases.every(({ emittedWith }) => emittedWith === earlier)) return;
    for (const message of list) this.check(message, null);
    const messages = leases.map(({ inFlight }) => inFlight).toSorted((a, b) => a.offset - b.offset);
    for (const lease of leases) {
      this.#end(lease, "acknowledged");
      lease.emittedWith = messages;
    }
    ackTarget.acknowledgeEmitting({ messages, emitted, retryDelayMs, onRefused: null });
  }

  fail(message: Message, reason: string, delayMs: number | undefined): void {
    const lease = this.#find(message);
    if (this.#end(lease, "failed")) lease.inFlight.orderingGroup.ackTarget.fail(lease.inFlight, reason, delayMs);
  }

  extend(message: Message, ms: number): void {
    this.check(message, null);
    this.#expireAfter(this.#find(message), ms);
  }

  /** Ends every lease. The messages go to their queues' next owners, and no attempt is counted. */
  dropAll(): void {
    for (const lease of this.#open) this.#drop(lease);
  }

  #drop(lease: Lease): void {
    if (this.#end(lease, "dropped")) lease.inFlight.orderingGroup.ackTarget.drop(lease.inFlight);
  }

  #expireAfter(lease: Lease, ms: number): void {
    const { inFlight } = lease;
    lease.timer?.cancel();
    lease.timer = this.#clock.after(ms, () => {
      if (this.#end(lease, "expired"))
        inFlight.orderingGroup.ackTarget.fail(inFlight, `not acknowledged within ${ms} ms`, 0);
    });
  }

  #end(lease: Lease, how: Lease["ended"]): boolean {
    if (!this.#open.delete(lease)) return false;
    lease.ended = how;
    lease.timer?.cancel();
    return true;
  }

  #find(message: Message): Lease {
    const lease = this.#byMessage.get(message);
    if (lease !== undefined) return lease;
    throw refusal(
      "INVALID_ARGUMENT",
      "that is not a message from this consumer; pass the same object that poll returned",
    );
  }
}

function refusal(code: OrdoError["code"], problem: string): OrdoError {
  return new OrdoError(code, problem, { outcome: "refused" });
}
