import { OrdoError, toOrdoError, type TransactionCheck } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import type { Receipt } from "./outgoing-message.js";
import { sendError } from "./pending-sends.js";
import { RecordAccumulator } from "./record-accumulator.js";
import type { Send } from "./send.js";

/** Messages that came in another protocol, with the ids that their sender gave them. A held one comes alone. */
export interface RelayedSend extends Pick<Send, "hold" | "records"> {
  readonly topic: string;
  readonly messageIds: readonly string[];
  readonly orderKey: string | undefined;
}

export interface RelayOptions {
  readonly instance: string;
  readonly deadlineMs: number;
  readonly maxBufferedBytes: number;
  /** It never rejects. */
  readonly onCheck: (check: TransactionCheck) => Promise<void>;
}

/** A producer that sends for others. They keep their own order by awaiting their sends, so a failure blocks no key. */
export class Relay {
  readonly #open: () => RecordAccumulator;
  readonly #relay: { answersFor: readonly string[] } = { answersFor: [] };
  #outbox: RecordAccumulator;
  #retiring: Promise<void> | null = null;
  #serial = 0;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, { onCheck, ...options }: RelayOptions) {
    this.#open = (): RecordAccumulator =>
      new RecordAccumulator(cluster, {
        ...options,
        group: "",
        strictOnly: false,
        relay: this.#relay,
        onCheck: (_, check): Promise<void> => onCheck(check),
      });
    this.#outbox = this.#open();
  }

  /** Stores all or none. Without an order key they go to the queue of the first id, so that a repeat meets them. */
  send({ topic, messageIds, orderKey, records, hold }: RelayedSend): Promise<Receipt[]> {
    const [messageId = ""] = messageIds;
    // One id picks its queue as a dedup key. Several could each pick another, so the first stands in as their key.
    const keyName = orderKey ?? (messageIds.length > 1 ? messageId : undefined);
    return new Promise((resolve, reject) => {
      let key: Send["key"] = null;
      try {
        if (this.#closing !== null) throw new OrdoError("CLOSED", "this node is stopping");
        if (this.#retiring === null && this.#outbox.topicLimitReached) this.#renew();
        const router = this.#outbox.routerOf(topic);
        key = keyName === undefined ? null : router.admit(keyName);
        this.#outbox.append(router, {
          serial: ++this.#serial,
          messageIds,
          records,
          key,
          dedupKeys: messageIds,
          queue: null,
          hold,
          resolve,
          reject,
        });
      } catch (error) {
        key?.table.deleteIfIdle(key);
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
