import { type Clock, OrdoError, type Timer } from "@ordomq/protocol";
import { describeQueue, type Message } from "../message.js";
import type { Ticket } from "./ticket.js";

interface Lease {
  readonly ticket: Ticket;
  timer: Timer | null;
  ended: "acknowledged" | "failed" | "expired" | "dropped" | null;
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

  begin(ticket: Ticket, ms: number): Message {
    const lease = { ticket, timer: null, ended: null };
    this.#byMessage.set(ticket.message, lease);
    this.#open.add(lease);
    this.#expireAfter(lease, ms);
    ticket.onVoid = (): void => this.#drop(lease);
    return ticket.message;
  }

  /** Throws if the message's lease has ended in any way other than `wanted`. */
  check(message: Message, wanted: Lease["ended"]): Ticket {
    const { ticket, ended } = this.#find(message);
    if (ended === null || ended === wanted) return ticket;
    const which = `offset ${message.offset} of ${describeQueue(message)}`;
    if (ended === "acknowledged") throw refusal("ALREADY_DECIDED", `${which} has been acknowledged`);
    if (ticket.voided === "withdrawn") throw refusal("ALREADY_DECIDED", `${which} was moved to the dead letters`);
    if (ticket.voided === "lost")
      throw refusal("QUEUE_LOST", `${which} is no longer this consumer's, since its queue moved`);
    if (ticket.voided === "reset") throw refusal("QUEUE_LOST", `${which} was delivered before its queue was reset`);
    const why =
      ticket.voided === "overtaken"
        ? "an earlier message failed"
        : `it was ${ended === "expired" ? "not acknowledged in time" : "given back"}`;
    throw refusal("LEASE_EXPIRED", `the lease on ${which} is over, since ${why}`);
  }

  acknowledge(message: Message): void {
    const lease = this.#find(message);
    if (this.#end(lease, "acknowledged")) lease.ticket.lane.issuer.acknowledge(lease.ticket);
  }

  fail(message: Message, reason: string, delayMs: number | undefined): void {
    const lease = this.#find(message);
    if (this.#end(lease, "failed")) lease.ticket.lane.issuer.fail(lease.ticket, reason, delayMs);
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
    if (this.#end(lease, "dropped")) lease.ticket.lane.issuer.drop(lease.ticket);
  }

  #expireAfter(lease: Lease, ms: number): void {
    const { ticket } = lease;
    lease.timer?.cancel();
    lease.timer = this.#clock.after(ms, () => {
      if (this.#end(lease, "expired")) ticket.lane.issuer.fail(ticket, `not acknowledged within ${ms} ms`, 0);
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
    throw refusal("INVALID_ARGUMENT", "that is not a message from this consumer; pass the very object that it gave");
  }
}

function refusal(code: OrdoError["code"], problem: string): OrdoError {
  return new OrdoError(code, problem, { outcome: "refused" });
}
