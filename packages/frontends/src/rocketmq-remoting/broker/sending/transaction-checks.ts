import { topicPermission } from "@ordomq/auth";
import {
  asBuffer,
  type ClassicProducers,
  LIMITS,
  messageOf,
  pendingNumberOf,
  type TransactionCheck,
} from "@ordomq/protocol";
import { encodeStoredMessage, REQUEST, SYS_FLAG } from "@ordomq/rocketmq";
import { coalesced, every, type Timer } from "@ordomq/runtime";
import type { Call } from "../../handler.js";
import type { RemoteClient } from "../client-table.js";
import type { RemotingContext } from "../context.js";
import { SCHEDULED_QUEUE } from "../messages/physical-offset.js";
import { toDecide, type Transactions } from "./transactions.js";

const UPDATE_EVERY_MS = 1000;
const LOOK_UP_TIMEOUT_MS = 5000;
/** Clients send a heartbeat every 30 s, and RocketMQ gives one up after this long. */
const SILENT_AFTER_MS = 120_000;
const MAX_GROUPS_OF_CLIENT = 1024;
const GROUP_NAME = /^[%|\w-]{1,255}$/;

/**
 * Tells the leader which producer groups can be asked through this node, and passes its checks on to them. Each check
 * counts against its transaction, so a producer group is listed only while a client of it here can answer, and only for
 * the topics that such a client may send to.
 */
export class TransactionChecks {
  readonly #context: RemotingContext;
  readonly #transactions: Transactions;
  readonly #scheduleUpdate: () => void;
  readonly #watched = new WeakSet<RemoteClient>();
  /** The time of each client's latest heartbeat or send. */
  readonly #heardAtMs = new WeakMap<RemoteClient, number>();
  /** The clients of each producer group, as of the last update. */
  #producers = new Map<string, RemoteClient[]>();
  #announced = "[]";
  #updates: Timer | null = null;
  #closed = false;

  constructor(context: RemotingContext, transactions: Transactions) {
    this.#context = context;
    this.#transactions = transactions;
    this.#scheduleUpdate = coalesced(context.clock, () => this.#update());
    context.clients.onHeartbeat((client) => {
      this.#heardAtMs.set(client, context.clock.now());
      this.#watch(client);
    });
  }

  /** After its connection has moved to this node, a client may send for 30 s before its next heartbeat. */
  addProducer(call: Call, group: string): void {
    const client = this.#context.clients.of(call);
    this.#heardAtMs.set(client, this.#context.clock.now());
    const { producerGroups } = client;
    if (producerGroups.has(group) || producerGroups.size >= MAX_GROUPS_OF_CLIENT || !GROUP_NAME.test(group)) return;
    producerGroups.add(group);
    this.#watch(client);
  }

  close(): void {
    this.#closed = true;
    this.#updates?.cancel();
  }

  /** A client that joins is announced within a second, and one that goes is withdrawn at once. */
  #watch(client: RemoteClient): void {
    if (this.#closed || client.producerGroups.size === 0 || this.#watched.has(client)) return;
    this.#watched.add(client);
    client.connection.onClose(this.#scheduleUpdate);
    this.#updates ??= every(this.#context.clock, UPDATE_EVERY_MS, () => this.#update());
  }

  #update(): void {
    if (this.#closed) return;
    const { clients, cluster } = this.#context;
    const byGroup = new Map<string, RemoteClient[]>();
    for (const client of clients.all) {
      for (const group of client.producerGroups) {
        if (!this.#canAnswer(client, group)) continue;
        if (byGroup.get(group)?.push(client) !== undefined || byGroup.size >= LIMITS.producerTopics) continue;
        if (GROUP_NAME.test(group)) byGroup.set(group, [client]);
      }
    }
    this.#producers = byGroup;
    const producers = this.#withTopics(byGroup);
    const text = JSON.stringify(producers);
    if (text === this.#announced) return;
    this.#announced = text;
    cluster.answerClassicChecks({ producers, onCheck: (check) => this.#ask(check) });
  }

  /** A client without an account has got this far only because access control is off. */
  #withTopics(byGroup: ReadonlyMap<string, readonly RemoteClient[]>): ClassicProducers[] {
    let candidates: string[] | undefined;
    return [...byGroup].map(([group, clients]) => {
      const accounts = new Map(clients.map(({ principal }) => [principal.accessKey, principal]));
      if (accounts.has(null)) return { group, anyTopic: true, topics: [] };
      const principals = [...accounts.values()];
      candidates ??= this.#context.cluster.topicsWithScheduled();
      const topics = candidates.filter((topic) =>
        principals.some((each) => each.allows(topicPermission(topic, "PUB"))),
      );
      return { group, anyTopic: false, topics };
    });
  }

  async #ask({ topic, queueId, attempt, record, classicGroup: group = "" }: TransactionCheck): Promise<void> {
    const { clock, config, log, messages } = this.#context;
    try {
      const translator = await messages.of(topic, clock.now() + LOOK_UP_TIMEOUT_MS);
      const able = (this.#producers.get(group) ?? []).filter(
        (client) => this.#canAnswer(client, group) && client.principal.allows(topicPermission(topic, "PUB")),
      );
      const half = asBuffer(record);
      const number = pendingNumberOf(half) ?? 0;
      const message = translator.toStored(half, { queueId, offset: number, storedAtMs: clock.wallNow() });
      message.properties.set("TRAN_MSG", "true").set("TRANSACTION_CHECK_TIMES", String(attempt));
      const physicalOffset = translator.physicalOffsetOf(SCHEDULED_QUEUE, number);
      const msgId = message.properties.get("UNIQ_KEY");
      this.#transactions.remember(topic, translator);
      // Successive checks of a transaction go to different clients, so that a stuck one cannot use them all up.
      able[(number + attempt) % able.length]?.connection.notify({
        code: REQUEST.checkTransactionState,
        fields: {
          topic,
          bname: config.brokerName,
          commitLogOffset: physicalOffset,
          tranStateTableOffset: number,
          msgId,
          transactionId: msgId,
          offsetMsgId: translator.offsetIdOf(SCHEDULED_QUEUE, number),
        },
        body: encodeStoredMessage({ ...message, physicalOffset, sysFlag: SYS_FLAG.half }),
      });
    } catch (error) {
      log.warn({ topic, group, cause: messageOf(error) }, "cannot pass a transaction check on to a producer");
    }
  }

  /** A frozen client's connection stays open, so only its silence tells. */
  #canAnswer(client: RemoteClient, group: string): boolean {
    const { connection, principal, producerGroups } = client;
    const isSilent = this.#context.clock.now() - (this.#heardAtMs.get(client) ?? -Infinity) >= SILENT_AFTER_MS;
    if (isSilent || connection.closed || connection.congested) return false;
    return producerGroups.has(group) && principal.allows(toDecide(group));
  }
}
