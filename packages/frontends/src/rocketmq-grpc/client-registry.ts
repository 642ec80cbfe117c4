import type { ClusterApi } from "@ordomq/broker";
import { asBuffer, decodeRecord, LIMITS, OrdoError, type TransactionCheck } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Caller } from "./caller.js";
import { toMessage } from "./outgoing.js";
import { RemoteClient } from "./remote-client.js";

const MAX_CLIENTS = 50_000;

/**
 * Tracks the RocketMQ clients that use this node, renews the invisible time of their messages, and passes transaction
 * checks on to them.
 */
export class ClientRegistry {
  readonly #clock: Clock;
  readonly #cluster: ClusterApi;
  readonly #onError: (error: unknown) => void;
  readonly #byId = new Map<string, RemoteClient>();
  /** The producers of each topic, as of the last tick. */
  #producers = new Map<string, RemoteClient[]>();
  #nextProducer = 0;

  /** `onError` is called when a transaction check cannot be passed on. */
  constructor(clock: Clock, cluster: ClusterApi, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#cluster = cluster;
    this.#onError = onError;
  }

  of(caller: Caller): RemoteClient {
    const { id } = caller;
    const known = this.#byId.get(id);
    if (known !== undefined) return known;
    if (this.#byId.size >= MAX_CLIENTS)
      throw new OrdoError("LIMIT_EXCEEDED", `a node serves at most ${MAX_CLIENTS} RocketMQ clients`);
    const client = new RemoteClient(this.#clock, this.#cluster, caller);
    this.#byId.set(id, client);
    return client;
  }

  /**
   * Drops silent clients, renews messages, and updates the topics whose transaction checks come to this node. Each
   * check counts against its transaction, so a topic is listed only while a producer here can answer.
   */
  tick(): void {
    const producers = new Map<string, RemoteClient[]>();
    for (const [id, client] of this.#byId) {
      if (client.expired) this.#byId.delete(id);
      if (client.live) client.renewals.renewDue();
      for (const topic of client.publishedTopics.keys()) {
        if (!client.canAnswerChecks(topic)) continue;
        if (producers.size < LIMITS.producerTopics && !producers.has(topic)) producers.set(topic, []);
        producers.get(topic)?.push(client);
      }
    }
    const topics = [...producers.keys()];
    const same = topics.length === this.#producers.size && topics.every((topic) => this.#producers.has(topic));
    this.#producers = producers;
    if (!same)
      this.#cluster.answerChecks({ topics, onCheck: (check) => this.#forwardCheck(check).catch(this.#onError) });
  }

  /**
   * Passes a check on to one producer. Only some of a topic's producers may have a transaction checker, so every second
   * check goes to one that is known to have one.
   */
  async #forwardCheck({ topic, queueId, attempt, record }: TransactionCheck): Promise<void> {
    const all = (this.#producers.get(topic) ?? []).filter((client) => client.canAnswerChecks(topic));
    const withChecker = all.filter(({ publishedTopics }) => publishedTopics.get(topic)?.hasChecker);
    const pool = attempt % 2 === 1 && withChecker.length > 0 ? withChecker : all;
    const client = pool[this.#nextProducer++ % pool.length];
    if (client === undefined) return;
    const half = asBuffer(record);
    const message = await toMessage(half, client.publishedTopics.get(topic)?.resource, client.dialect, { queueId });
    if (message === null) return;
    const value = { message, transactionId: decodeRecord(half, 0).messageId };
    client.stream?.write({ command: { $case: "recoverOrphanedTransactionCommand", value } });
  }

  /** Call this before the clients are sent to other nodes. They are alive, so their messages must not be released. */
  stopRenewing(): void {
    for (const { renewals } of this.#byId.values()) renewals.clear();
  }
}
