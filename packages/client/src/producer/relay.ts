import { type Check, OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Cluster } from "../cluster/cluster.js";
import { sendError } from "./ledger.js";
import type { Receipt } from "./message.js";
import { Outbox } from "./outbox.js";
import type { Send } from "./send.js";

/** A message that came in another protocol, with the id that its sender gave it. */
export interface RelayedMessage extends Pick<Send, "hold"> {
  readonly topic: string;
  readonly messageId: string;
  readonly orderKey: string | undefined;
  readonly record: Buffer;
}

export interface RelayOptions {
  readonly instance: string;
  readonly deadlineMs: number;
  readonly maxBufferedBytes: number;
  /** It never rejects. */
  readonly onCheck: (check: Check) => Promise<void>;
}

/** A producer that sends for others. They keep their own order by awaiting their sends, so a failure blocks no key. */
export class Relay {
  readonly #open: () => Outbox;
  readonly #relay: { answersFor: readonly string[] } = { answersFor: [] };
  #outbox: Outbox;
  #retiring: Promise<void> | null = null;
  #serial = 0;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, { onCheck, ...options }: RelayOptions) {
    this.#open = (): Outbox =>
      new Outbox(cluster, {
        ...options,
        group: "",
        strictOnly: false,
        relay: this.#relay,
        onCheck: (_, check): Promise<void> => onCheck(check),
      });
    this.#outbox = this.#open();
  }

  /** A message without an order key goes to the queue of its id, so that a repeat meets the first copy. */
  send({ topic, messageId, orderKey, record, hold }: RelayedMessage): Promise<Receipt> {
    return new Promise((resolve, reject) => {
      let key: Send["key"] = null;
      try {
        if (this.#closing !== null) throw new OrdoError("CLOSED", "this node is stopping");
        if (this.#retiring === null && this.#outbox.worn) this.#renew();
        const router = this.#outbox.routerOf(topic);
        key = orderKey === undefined ? null : router.admit(orderKey);
        this.#outbox.post(router, {
          serial: ++this.#serial,
          messageIds: [messageId],
          records: record,
          key,
          dedupKeys: [messageId],
          queue: null,
          hold,
          resolve: ([receipt]) => receipt && resolve(receipt),
          reject,
        });
      } catch (error) {
        key?.table.tidy(key);
        reject(sendError(toOrdoError(error), "refused", messageId));
      }
    });
  }

  /** The leaders ask about the transactions of these topics from now on, and of no others. */
  answerFor(topics: readonly string[]): void {
    this.#relay.answersFor = topics;
    this.#outbox.announceTopics();
  }

  close(): Promise<void> {
    return (this.#closing ??= Promise.all([this.#retiring, this.#outbox.close()]).then(() => {}));
  }

  /** A relay lives as long as its node, while topics come and go. No send depends on an earlier one's session. */
  #renew(): void {
    this.#retiring = this.#outbox.close().then(() => void (this.#retiring = null));
    this.#outbox = this.#open();
  }
}
