/** One forwarded send, from the call until its promise settles, and the outcome that it reports at its deadline. */
import { type Delay, OrdoError, type Outcome, type QueueAddress } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";

/** Messages that came in another protocol, with the ids that their sender gave them. They are stored all or none. */
export interface ForwardedSend {
  readonly topic: string;
  readonly messageIds: readonly string[];
  readonly orderKey: string | undefined;
  /** One encoded record for each id. The leader recognises a repeat by the records' dedup keys. */
  readonly records: Buffer;
  /** Makes the message a delayed or a half message. Such a message must be sent alone. */
  readonly schedule: Delay | "transaction" | null;
  /** The queue that the client has chosen. The messages go to no other. */
  readonly queue?: QueueAddress;
  /** The producer group of a classic client's half message. */
  readonly classicGroup?: string | undefined;
  /** The least time until the first check of that half message. */
  readonly firstCheckMs?: number | undefined;
}

/** Where a message is stored. For a duplicate, the fields describe the original. */
export interface SendReceipt {
  readonly messageId: string;
  readonly brokerName: string;
  readonly queueId: number;
  /** -1 for a scheduled message, which gets its offset when it is released. */
  readonly offset: number;
  /** Empty for a scheduled message. */
  readonly position: string;
  readonly duplicate: boolean;
}

/** The part of the producer that has a send at the moment: its topic's router, or its queue's sender. */
export interface SendOwner {
  /** Why the owner's sends are not getting through. */
  readonly problem: string;
  /** Drops a send that is waiting. Returns false if the send is in flight, and so may be stored. */
  withdraw(send: PendingSend): boolean;
}

export class PendingSend {
  readonly request: ForwardedSend;
  /** The position of the send in call order. */
  readonly serial: number;
  readonly receipts: Promise<SendReceipt[]>;
  owner: SendOwner;
  /** Whether the send must have a batch to itself. */
  alone: boolean;
  readonly #timer: Timer;
  #resolve: (receipts: SendReceipt[]) => void = () => {};
  #reject: (error: OrdoError) => void = () => {};
  #settled = false;

  constructor(request: ForwardedSend, serial: number, owner: SendOwner, clock: Clock, deadlineAtMs: number) {
    this.request = request;
    this.serial = serial;
    this.owner = owner;
    // The leader's all-or-none check for duplicates covers a whole batch, so a send of several messages needs its own.
    this.alone = request.messageIds.length > 1;
    this.receipts = new Promise((resolve, reject) => ([this.#resolve, this.#reject] = [resolve, reject]));
    const timeoutMs = Math.max(0, Math.round(deadlineAtMs - clock.now()));
    this.#timer = clock.after(timeoutMs, () => {
      const error = new OrdoError(
        "DEADLINE_EXCEEDED",
        `not acknowledged within ${timeoutMs} ms: ${this.owner.problem}`,
      );
      this.fail(error, this.owner.withdraw(this) ? "refused" : "unknown");
    });
  }

  /** Once this is true, the send must not go out again. */
  get settled(): boolean {
    return this.#settled;
  }

  succeed(receipts: SendReceipt[]): void {
    this.#settle();
    this.#resolve(receipts);
  }

  fail({ code, message, cause }: OrdoError, outcome: Outcome): void {
    this.#settle();
    this.#reject(new OrdoError(code, message, { outcome, messageId: this.request.messageIds[0], cause }));
  }

  #settle(): void {
    this.#settled = true;
    this.#timer.cancel();
  }
}

/** Empties `waiting`, and fails its sends. None of them is in flight, so none can be stored. */
export function refuseAll(waiting: Set<PendingSend>, error: OrdoError): void {
  for (const send of waiting) send.fail(error, "refused");
  waiting.clear();
}
