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
  readonly #outbox: Outbox;
  readonly #relay: { answersFor: readonly string[] } = { answersFor: [] };
  #serial = 0;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, { onCheck, ...options }: RelayOptions) {
    this.#outbox = new Outbox(cluster, {
      ...options,
      group: "",
      strictOnly: false,
      relay: this.#relay,
      onCheck: (_, check): Promise<void> => onCheck(check),
    });
  }

  /** A message without an order key goes to the queue of its id, so that a repeat meets the first copy. */
  send({ topic, messageId, orderKey, record, hold }: RelayedMessage): Promise<Receipt> {
    return new Promise((resolve, reject) => {
      let key: Send["key"] = null;
      try {
        if (this.#closing !== null) throw new OrdoError("CLOSED", "this node is stopping");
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
    return (this.#closing ??= this.#outbox.close());
  }
}
