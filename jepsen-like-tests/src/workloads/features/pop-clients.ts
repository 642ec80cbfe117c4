/**
 * Implements the clients of the workload `pop`. Like RocketMQ's, they have no sequence numbers and no session. Each
 * call goes to the forwarding API of a random node, which may be the leader, a follower, or about to die.
 */
import type { ClusterApi } from "@ordomq/broker";
import { asBuffer, decodeRecord, encodeRecord, type InFlightUpdate, OrdoError } from "@ordomq/protocol";
import { withTimeout } from "@ordomq/runtime";
import { sleep } from "../../util/waiting.js";
import { bodyOf, valueOf } from "../bodies.js";
import { GROUP, queueNumberOf, RETRY_DELAY_MS, TOPICS } from "./features.js";
import type { WorkloadEnv } from "./workload-env.js";

const BODY_BYTES = 40;
const KEYS = 4;
const CALL_MS = 2500;
/** A node that is dead or paused does not answer even at the deadline. */
const GIVE_UP_MS = CALL_MS + 500;
const INVISIBLE_MS = 1000;
const WAIT_MS = 500;
const CONSUMERS_PER_TOPIC = 2;

export class PopClients {
  readonly #env: WorkloadEnv;
  /** The keys that have a send under way. Each key awaits one send before it makes the next. */
  readonly #busyKeys = new Set<string>();
  #nextValue = 1;
  #closed = false;

  constructor(env: WorkloadEnv) {
    this.#env = env;
  }

  get idle(): boolean {
    return this.#busyKeys.size === 0;
  }

  startConsumers(): void {
    for (const topic of TOPICS)
      for (let i = 0; i < CONSUMERS_PER_TOPIC; i++)
        this.#consume(topic, `${topic}-${i}`).catch(this.#env.errorHandler("a POP consumer"));
  }

  /**
   * Sends the next message of a shared key, with a dedup key, until it is acknowledged. If that key is busy, or by
   * chance, the message gets a key of its own and one attempt. It has no dedup key then, so only the forwarding
   * producer's sequence numbers keep it from being stored twice.
   */
  sendOne(): void {
    const value = this.#nextValue++;
    const repeats = this.#env.random() < 0.5 && !this.#busyKeys.has(`k${value % KEYS}`);
    const key = repeats ? `k${value % KEYS}` : `once${value}`;
    this.#busyKeys.add(key);
    const send = async (): Promise<void> => {
      while (!(await this.#send(value, key, repeats))) {
        if (!repeats || this.#closed) break;
        await sleep(this.#env.environment.clock, RETRY_DELAY_MS);
      }
      this.#busyKeys.delete(key);
    };
    send().catch(this.#env.errorHandler("a forwarded send"));
  }

  close(): void {
    this.#closed = true;
  }

  /** Resolves with whether the message was acknowledged. */
  async #send(value: number, orderKey: string, dedup: boolean): Promise<boolean> {
    const { record } = this.#env;
    const topic = TOPICS[value % TOPICS.length] ?? "";
    const messageId = `m${value}`;
    const header = { messageId, orderKey, dedupKey: dedup ? messageId : undefined, keys: [], properties: {} };
    const records = encodeRecord({ ...header, tag: undefined, bornAtMs: 0 }, bodyOf(value, orderKey, BODY_BYTES));
    record({ type: "offer", value, key: orderKey, wanted: true });
    try {
      const request = { topic, messageIds: [messageId], orderKey, records, schedule: null };
      const [receipt] = (await this.#call((api, deadlineAtMs) => api.send(request, deadlineAtMs))) ?? [];
      const place = receipt && { queue: queueNumberOf({ topic, ...receipt }), offset: receipt.offset };
      record({ type: "offered", value, outcome: place ? "done" : "unknown", ...place });
      return place !== undefined;
    } catch (error) {
      if (!(error instanceof OrdoError) || error.outcome === undefined) throw error;
      record({ type: "offered", value, outcome: error.outcome });
      this.#env.errorHandler("a forwarded send")(error);
      return false;
    }
  }

  /** Every fifth message fails at its first attempt. Half of those are postponed, and the others time out. */
  async #consume(topic: string, consumer: string): Promise<void> {
    const { record, environment } = this.#env;
    const failed = this.#env.errorHandler("a POP consumer's call");
    const subscription = { group: GROUP, topic };
    for (let round = 0; !this.#closed; round++) {
      const receiptId = `${consumer}-${round}`;
      const options = { invisibleMs: INVISIBLE_MS, renewable: false, onePerKey: true, maxMessages: 8, waitMs: WAIT_MS };
      const request = { ...subscription, ...options, receiptId, filter: undefined };
      const reply = await this.#call((api, atMs) => api.ownBrokerGroup.receive(request, atMs)).catch(failed);
      const updates: InFlightUpdate[] = [];
      for (const { queueId, delivery } of reply?.messages ?? []) {
        if (delivery === undefined) continue;
        const { firstOffset: offset, attempt, records } = delivery;
        const message = decodeRecord(asBuffer(records), 0);
        const value = valueOf({ ...message, body: Buffer.from(message.body) });
        const succeeds = attempt > 1 || (value ?? 0) % 5 !== 0;
        const where = { audience: GROUP, consumer, queue: queueNumberOf({ topic, queueId }), epoch: 0, offset };
        record({ type: "handle", ...where, value, attempt, succeeds, wallMs: environment.clock.wallNow() });
        const action: InFlightUpdate["action"] = succeeds
          ? { $case: "acknowledge", value: true }
          : { $case: "postponeMs", value: RETRY_DELAY_MS };
        if (succeeds || offset % 2 === 0) updates.push({ receiptId, message: { queueId, offset }, action, reason: "" });
      }
      const update = { ...subscription, updates, backoff: false };
      if (updates.length === 0) await sleep(environment.clock, RETRY_DELAY_MS);
      else await this.#call((api, atMs) => api.ownBrokerGroup.updateInFlight(update, atMs)).catch(failed);
    }
  }

  /** Resolves with undefined if the node is down, or does not answer. */
  #call<T>(call: (api: ClusterApi, deadlineAtMs: number) => Promise<T>): Promise<T | undefined> {
    const { clock } = this.#env.environment;
    const nodes = this.#env.nodes();
    const { clusterApi, process } = nodes[Math.floor(this.#env.random() * nodes.length)] ?? {};
    if (!clusterApi || process?.alive !== true) return Promise.resolve(undefined);
    // The call runs as a task of the node's process, so that it waits while the node is paused.
    const answer = new Promise<T>((resolve) =>
      process.later(0, () => resolve(call(clusterApi, process.environment.clock.now() + CALL_MS))),
    );
    return withTimeout(clock, GIVE_UP_MS, answer);
  }
}
