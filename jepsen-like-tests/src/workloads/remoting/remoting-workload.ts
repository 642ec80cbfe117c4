/**
 * Runs the workload `remoting`: clients that behave as RocketMQ's classic ones send and consume through a stable
 * address. In the end, consumer groups move to the SDK.
 */
import type { Admin, FoundMessage } from "@ordomq/client";
import { deadLetterTopic } from "@ordomq/protocol";
import { eventually, sleep } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { LONG_TIMEOUT_MS, queueNumbered, queueNumberOf, QUEUES_PER_TOPIC, TOPICS } from "../features/features.js";
import { Loops } from "../features/loops.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { Audiences, CONCURRENT_GROUP } from "./audiences.js";
import { Forwarder, type RemotingNetwork } from "./forwarder.js";
import { ClassicProducer, type LocalTransactions } from "./producer.js";

/** The mean interval of each kind of action. */
const EVERY_MS = { send: 200, burst: 150, transaction: 300, disconnect: 4000, audit: 400 } as const;
const MAX_BURST = 3;
const [ORDERED_TOPIC, UNORDERED_TOPIC] = TOPICS;

export class RemotingWorkload {
  readonly #env: WorkloadEnv;
  readonly #admin: Admin;
  readonly #loops: Loops;
  readonly #forwarder: Forwarder;
  readonly #audiences: Audiences;
  readonly #transactions: LocalTransactions = new Map();
  readonly #producers: readonly ClassicProducer[];

  private constructor(env: WorkloadEnv, network: RemotingNetwork, admin: Admin) {
    this.#env = env;
    this.#admin = admin;
    this.#loops = new Loops(env);
    this.#forwarder = new Forwarder(network, env.environment.clock);
    this.#audiences = new Audiences(env, this.#forwarder);
    this.#producers = [0, 1].map(() => new ClassicProducer(env, this.#forwarder, this.#transactions));
  }

  static async start(env: WorkloadEnv, network: RemotingNetwork): Promise<RemotingWorkload> {
    const { admin } = await env.spawn().client;
    const workload = new RemotingWorkload(env, network, admin);
    for (const topic of TOPICS) {
      const order = topic === ORDERED_TOPIC ? "strict" : "normal";
      await admin.createTopic({
        topic,
        queues: QUEUES_PER_TOPIC,
        order,
        ...env.topicRetention,
        deadlineMs: LONG_TIMEOUT_MS,
      });
    }
    const loops = workload.#loops;
    await workload.#audiences.start(loops);
    for (const producer of workload.#producers) {
      await producer.client.start();
      loops.repeat(EVERY_MS.send, () => producer.send(env.oneOf(TOPICS), false));
      loops.repeat(EVERY_MS.transaction, () => producer.sendInTransaction(UNORDERED_TOPIC));
      loops.repeat(EVERY_MS.disconnect, () => producer.client.disconnect());
      loops.repeat(EVERY_MS.burst, () => {
        for (let left = MAX_BURST * env.random(); left > 0; left--) loops.track(producer.send(ORDERED_TOPIC, true));
      });
    }
    return workload;
  }

  stop(): void {
    this.#loops.stop();
  }

  /** Waits until every message has been handled. The checkers name whatever is left after that. */
  async audit(progressTimeoutMs: number): Promise<void> {
    const { record, environment } = this.#env;
    if (!(await this.#loops.ended(progressTimeoutMs))) return;
    await this.#audiences.moveToSdk();
    const contents: FoundMessage[][] = Array.from({ length: TOPICS.length * QUEUES_PER_TOPIC }, () => []);
    const deadLetters: FoundMessage[] = [];
    await eventually(environment.clock, progressTimeoutMs, async () => {
      for (const [queue, messages] of contents.entries()) await this.#readOn(queueNumbered(queue), messages);
      await this.#readOn({ topic: deadLetterTopic(CONCURRENT_GROUP), queueId: 0 }, deadLetters);
      const stored = new Set(contents.flat().map(valueOf));
      const decided = [...this.#transactions].every(([value, outcome]) => outcome !== "committed" || stored.has(value));
      if (decided && this.#audiences.haveHandled(contents.flat(), deadLetters)) return true;
      await sleep(environment.clock, EVERY_MS.audit);
      return false;
    });
    for (const message of contents.flat()) {
      const { offset, storedAtMs } = message;
      record({ type: "content", queue: queueNumberOf(message), offset, value: valueOf(message), storedAtMs });
    }
    for (const { origin, ...letter } of deadLetters) {
      if (origin === undefined) continue;
      const { offset, attempts } = origin;
      record({ type: "deadLetter", queue: queueNumberOf(origin), offset, value: valueOf(letter), attempts });
    }
    record({ type: "audited" });
  }

  close(): void {
    this.stop();
    for (const { client } of this.#producers) client.kill();
    this.#audiences.close();
    this.#forwarder.close();
    this.#env.close();
  }

  /** Adds the rest of a queue to the messages that were read from it before. */
  async #readOn(queue: { topic: string; queueId: number }, messages: FoundMessage[]): Promise<void> {
    for (let count = -1; count < messages.length;) {
      count = messages.length;
      const read = this.#admin.readMessages({ ...queue, offset: count, max: 1000 });
      messages.push(...((await read.catch(this.#env.errorHandler("a read", "TOPIC_NOT_FOUND"))) ?? []));
    }
  }
}
