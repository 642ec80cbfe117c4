/** Behaves as Java's `TransactionMQProducer`, and records what it sends. Each send has a queue selector, and is tried once. */
import {
  type Command,
  decodeStoredMessages,
  type Fields,
  integerField,
  type Request,
  REQUEST,
  textField,
} from "@ordomq/rocketmq";
import { bodyOf, valueOf } from "../bodies.js";
import { queueNumberOf, QUEUES_PER_TOPIC, TOPICS } from "../features/features.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { sendRequest } from "./calls.js";
import { ClassicClient, failedCall, successful } from "./classic-client.js";
import type { Forwarder } from "./forwarder.js";
import { TIMEOUT_MS } from "../classic-settings.js";

const PRODUCER_GROUP = "producers";
const BODY_BYTES = 200;
const TRANSACTION = { unknown: 0, half: 4, commit: 8, rollBack: 12 } as const;
const SHARE = { committed: 0.7, leftToCheck: 0.3 } as const;

/** The application's database, which its producers share. It has the outcome of each local transaction that has ended. */
export type LocalTransactions = Map<number, "committed" | "rolledBack">;

export class ClassicProducer {
  readonly client: ClassicClient;
  readonly #transactions: LocalTransactions;

  constructor(env: WorkloadEnv, forwarder: Forwarder, transactions: LocalTransactions) {
    this.#transactions = transactions;
    this.client = new ClassicClient(env, forwarder, {
      topics: TOPICS,
      heartbeat: { producerDataSet: [{ groupName: PRODUCER_GROUP }], consumerDataSet: [] },
      onRequest: (request): void => {
        if (request.code === REQUEST.checkTransactionState) this.#answerCheck(request);
      },
    });
  }

  /** With `pipelined` it is an asynchronous send, whose timeout leaves the connection open. */
  async send(topic: string, pipelined: boolean): Promise<void> {
    const { client } = this;
    const { value, queue, request } = this.#message(topic, false);
    const call = pipelined ? client.callAsync(request, TIMEOUT_MS.usual).then(successful) : client.call(request);
    client.env.record({ type: "offer", value, wanted: true, queue, connection: client.connection });
    const reply = await call.catch(failedCall);
    const place = reply && {
      queue: queueNumberOf({ topic, queueId: integerField(reply, "queueId") }),
      offset: integerField(reply, "queueOffset"),
    };
    client.env.record({ type: "offered", value, outcome: reply === null ? "unknown" : "done", ...place });
  }

  /** The local transaction runs only if the half message is acknowledged. */
  async sendInTransaction(topic: string): Promise<void> {
    const { client } = this;
    const { env } = client;
    const { value, messageId, request } = this.#message(topic, true);
    env.record({ type: "offer", value, wanted: true, half: true });
    const reply = await client.call(request).catch(failedCall);
    env.record({ type: "offered", value, outcome: reply === null ? "unknown" : "done" });
    const commits = reply !== null && env.random() < SHARE.committed;
    this.#transactions.set(value, commits ? "committed" : "rolledBack");
    env.record({ type: "decide", value, release: commits });
    if (reply === null) return;
    this.#end(env.random() < SHARE.leftToCheck ? null : value, {
      commitLogOffset: Number.parseInt(textField(reply, "msgId").slice(-16), 16),
      tranStateTableOffset: textField(reply, "queueOffset"),
      transactionId: reply.fields.get("transactionId"),
      msgId: messageId,
      fromTransactionCheck: false,
    });
  }

  #answerCheck({ fields, body }: Command): void {
    for (const message of decodeStoredMessages(body)) {
      if (message.properties.get("PGROUP") !== PRODUCER_GROUP) continue;
      this.#end(valueOf(message), {
        commitLogOffset: fields.get("commitLogOffset"),
        tranStateTableOffset: fields.get("tranStateTableOffset"),
        transactionId: fields.get("transactionId"),
        msgId: message.properties.get("UNIQ_KEY"),
        fromTransactionCheck: true,
      });
    }
  }

  /** Without a value, it says that the outcome is unknown. */
  #end(value: number | null, fields: Fields): void {
    const outcome = value === null ? undefined : this.#transactions.get(value);
    const commitOrRollback =
      TRANSACTION[outcome === undefined ? "unknown" : outcome === "committed" ? "commit" : "rollBack"];
    this.client.notify({
      code: REQUEST.endTransaction,
      fields: { ...fields, producerGroup: PRODUCER_GROUP, commitOrRollback },
    });
  }

  #message(topic: string, half: boolean): { value: number; queue: number; messageId: string; request: Request } {
    const { env } = this.client;
    const [value, queueId] = [env.nextValue(), Math.floor(env.random() * QUEUES_PER_TOPIC)];
    const messageId = value.toString(16).toUpperCase().padStart(32, "0");
    const properties = Object.entries({
      UNIQ_KEY: messageId,
      ...(half ? { TRAN_MSG: "true", PGROUP: PRODUCER_GROUP } : {}),
    });
    const message = {
      topic,
      queueId,
      properties,
      body: bodyOf(value, undefined, BODY_BYTES),
      sysFlag: half ? TRANSACTION.half : 0,
    };
    return {
      value,
      queue: queueNumberOf(message),
      messageId,
      request: sendRequest(this.client, PRODUCER_GROUP, message),
    };
  }
}
