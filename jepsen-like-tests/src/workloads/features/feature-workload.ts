import type { Admin, FoundMessage } from "@ordomq/client";
import { deadLetterTopic } from "@ordomq/protocol";
import { eventually, sleep } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { AdminOps } from "./admin-ops.js";
import {
  GROUP,
  LONG_TIMEOUT_MS,
  orderingOf,
  queueNumbered,
  queueNumberOf,
  QUEUES_PER_TOPIC,
  RETRY_DELAY_MS,
  TOPICS,
} from "./features.js";
import { Loops } from "./loops.js";
import { PopClients } from "./pop-clients.js";
import { WorkloadConsumers } from "./workload-consumers.js";
import type { WorkloadEnv } from "./workload-env.js";
import { WorkloadProducers } from "./workload-producers.js";

/** The mean interval of each kind of action. */
const EVERY_MS = { send: 40, producerRestart: 2500, consumerChurn: 1500, adminOp: 300 } as const;
/** How long a scheduled message can take to come due, or to get its transaction check. */
const QUIET_MS = 2000;
const LOOKED_UP_AT_THE_END = 10;

/** Runs the workload of one feature during the faults, and afterwards records the whole content of its topics. */
export class FeatureWorkload {
  readonly #env: WorkloadEnv;
  readonly #admin: Admin;
  readonly #producers: WorkloadProducers;
  readonly #consumers: WorkloadConsumers;
  readonly #popClients: PopClients;
  readonly #adminOps: AdminOps;
  readonly #loops: Loops;

  private constructor(env: WorkloadEnv, admin: Admin) {
    this.#env = env;
    this.#admin = admin;
    this.#loops = new Loops(env);
    this.#producers = new WorkloadProducers(env);
    this.#consumers = new WorkloadConsumers(env);
    this.#popClients = new PopClients(env);
    this.#adminOps = new AdminOps(env, admin, this.#producers.stored);
  }

  /** Creates the topics and starts the clients. Call it before the first fault. */
  static async start(env: WorkloadEnv): Promise<FeatureWorkload> {
    const client = await env.spawn().client;
    const { admin } = client;
    const { feature, environment, topicRetention } = env;
    const order = feature.defaults ? "strict" : "normal";
    for (const topic of TOPICS)
      await admin.createTopic({
        topic,
        order,
        queues: QUEUES_PER_TOPIC,
        ...topicRetention,
        deadlineMs: LONG_TIMEOUT_MS,
      });
    if (topicRetention.retentionMs === "forever") {
      // A redriven dead letter would expire. A consumer group that never reads holds them all for the audit.
      const holder = {
        group: "auditor",
        topic: deadLetterTopic(GROUP),
        from: "first",
        deadlineMs: LONG_TIMEOUT_MS,
      } as const;
      await (await client.pullConsumer(holder)).close();
    }
    const featureWorkload = new FeatureWorkload(env, admin);
    env.record({
      type: "exercise",
      audiences: [...featureWorkload.#consumers.names],
      ordering: orderingOf(feature),
      maxRetries: feature.push?.maxRetries ?? null,
      retryDelayMs: feature.pull ? 0 : RETRY_DELAY_MS,
      strict: feature.defaults,
      pop: feature.pop,
    });
    if (feature.pop) {
      featureWorkload.#popClients.startConsumers();
      featureWorkload.#loops.repeat(EVERY_MS.send, () => featureWorkload.#popClients.sendOne());
      return featureWorkload;
    }
    if (feature.defaults) {
      featureWorkload.#producers.sendOne();
      await eventually(environment.clock, LONG_TIMEOUT_MS, () => featureWorkload.#producers.idle);
    }
    await featureWorkload.#consumers.start();
    featureWorkload.#loops.repeat(EVERY_MS.send, () => featureWorkload.#producers.sendSome());
    // A new producer has no blocked keys, so frequent restarts would hide one that stays blocked.
    featureWorkload.#loops.repeat(EVERY_MS.producerRestart * (feature.sends === "repeats" ? 3 : 1), () =>
      featureWorkload.#producers.restart(),
    );
    featureWorkload.#loops.repeat(EVERY_MS.consumerChurn, () => featureWorkload.#consumers.churn());
    featureWorkload.#loops.repeat(EVERY_MS.adminOp, () => featureWorkload.#adminOps.runOne(false));
    return featureWorkload;
  }

  stop(): void {
    this.#loops.stop();
  }

  /** Waits for the consumers to catch up, and records the topics' content. The broker group must be healthy. */
  async audit(progressTimeoutMs: number): Promise<void> {
    const { record, environment } = this.#env;
    const { clock } = environment;
    if (!(await this.#loops.ended(progressTimeoutMs, () => this.#producers.idle && this.#popClients.idle))) return;
    if (this.#env.feature.adminOp === "look-up") await this.#producers.sendTimed(LOOKED_UP_AT_THE_END / 2);
    // The checkers report any scheduled message that is still undecided after this wait.
    await eventually(clock, progressTimeoutMs, () => this.#scheduledAreDecided());
    await sleep(clock, QUIET_MS);
    let lagging = "";
    const caughtUp = async (): Promise<boolean> => {
      const before = await this.#admin.consumerProgress({ group: GROUP });
      await this.#adminOps.runOne(true);
      const after = await this.#admin.consumerProgress({ group: GROUP });
      lagging = JSON.stringify([...before, ...after].find(({ lag }) => lag > 0)) ?? "";
      if (lagging !== "") return false;
      for (const { topic, queueId, brokerOffset } of after) ends.set(queueNumberOf({ topic, queueId }), brokerOffset);
      return true;
    };
    const ends = new Map<number, number>();
    if (!(await eventually(clock, progressTimeoutMs, caughtUp)))
      return this.#env.recordNoProgress(`the consumers did not catch up: ${lagging}`);
    await this.#recordContent(ends);
    for (const stored of this.#producers.stored.filter(({ offset }) => offset >= 0).slice(-LOOKED_UP_AT_THE_END))
      await this.#adminOps.lookUp(stored);
    record({ type: "audited" });
  }

  close(): void {
    this.stop();
    this.#popClients.close();
    this.#env.close();
  }

  /** Whether the last scheduled messages are decided. Each one that is decided is removed from `stored`. */
  async #scheduledAreDecided(): Promise<boolean> {
    const { stored } = this.#producers;
    if (this.#env.feature.adminOp === "decide") await this.#adminOps.runOne(true);
    for (let last = stored.at(-1); last !== undefined && last.offset < 0; last = stored.at(-1)) {
      const found = await this.#admin.findMessage({ topic: last.topic, messageId: last.messageId });
      if (found?.state === "delayed" || found?.state === "prepared") return false;
      stored.pop();
    }
    return true;
  }

  async #recordContent(ends: ReadonlyMap<number, number>): Promise<void> {
    const { record } = this.#env;
    for (const [queue, end] of ends) {
      for await (const message of this.#read(queueNumbered(queue))) {
        const { offset, storedAtMs } = message;
        if (offset < end) record({ type: "content", queue, offset, value: valueOf(message), storedAtMs });
      }
    }
    for await (const { origin, ...letter } of this.#read({ topic: deadLetterTopic(GROUP), queueId: 0 })) {
      if (origin === undefined) continue;
      record({
        type: "deadLetter",
        queue: queueNumberOf(origin),
        offset: origin.offset,
        value: valueOf(letter),
        attempts: origin.attempts,
      });
    }
  }

  async *#read(queue: { topic: string; queueId: number }): AsyncIterable<FoundMessage> {
    for (let offset = 0; ;) {
      const messages = await this.#admin.readMessages({ ...queue, offset, max: 1000 });
      if (messages.length === 0) return;
      offset += messages.length;
      yield* messages;
    }
  }
}
