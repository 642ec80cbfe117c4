/**
 * Runs the workload `backlogs`. Its topics expire within a second, by age or by size, while one consumer group is
 * stopped, one is stuck, and the dead letters of a third lie unredriven.
 */
import type { Admin, Client, Message, Producer, PushConsumerOptions } from "@ordomq/client";
import { eventually, sleep } from "../../util/waiting.js";
import { bodyOf, valueOf } from "../bodies.js";
import type { CrashableClient } from "../features/crashable-client.js";
import { LONG_TIMEOUT_MS, RETRY_DELAY_MS } from "../features/features.js";
import { Loops } from "../features/loops.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { watchMinOffsets } from "../retention.js";

type Audience = "stopped" | "stuck" | "failing";

interface LimitedTopic {
  readonly topic: string;
  readonly keepMs?: number;
  readonly keepBytes?: number;
  readonly audiences: readonly Audience[];
}

const KEEP = { ms: 800, bytes: 3000 } as const;
/** Nothing holds the last two for long, so they show whether messages expire too soon. */
const TOPICS: readonly LimitedTopic[] = [
  { topic: "held-by-age", keepMs: KEEP.ms, audiences: ["stopped", "stuck"] },
  { topic: "held-by-size", keepBytes: KEEP.bytes, audiences: ["stopped", "stuck"] },
  { topic: "by-age", keepMs: KEEP.ms, audiences: ["failing"] },
  { topic: "by-size", keepBytes: KEEP.bytes, audiences: ["failing"] },
];
const BODY_BYTES = 500;
/** The mean interval of each kind of action. */
const EVERY_MS = { send: 30, restart: 4000, redrive: 5000, lastRedrives: 1000 } as const;
const STOPPED_RUNS_MS = 600;
const STUCK = { everyNth: 40, ms: 3000 } as const;
const FAILS_EVERY_NTH = 5;
const CALL_MS = 3000;
/** How long the topics are given to shrink, once everything is acknowledged. */
const EXPIRY_MS = 10_000;

export class BacklogWorkload {
  readonly #env: WorkloadEnv;
  readonly #admin: Admin;
  readonly #producer: Producer;
  readonly #loops: Loops;
  /** `audience/value` for each message that was acknowledged to its producer, and for each that was handled. */
  readonly #due: string[] = [];
  readonly #handled = new Set<string>();
  /** When each message that blocks the consumer group `stuck` begins to succeed. */
  readonly #stuckUntilMs = new Map<number, number>();
  readonly #stopWatching: (() => void)[] = [];

  private constructor(env: WorkloadEnv, client: Client) {
    this.#env = env;
    this.#admin = client.admin;
    this.#producer = client.producer({ deadlineMs: LONG_TIMEOUT_MS });
    this.#loops = new Loops(env);
  }

  static async start(env: WorkloadEnv): Promise<BacklogWorkload> {
    const workload = new BacklogWorkload(env, await env.spawn().client);
    for (const topic of TOPICS) await workload.#create(topic);
    const [stopped] = await Promise.all((["stopped", "stuck", "failing"] as const).map((each) => workload.#join(each)));
    stopped?.kill();
    const loops = workload.#loops;
    loops.repeat(EVERY_MS.send, () => loops.track(workload.#send(env.oneOf(TOPICS))));
    loops.repeat(EVERY_MS.redrive, () => workload.#redrive());
    loops.repeat(EVERY_MS.restart, async () => {
      const app = await workload.#join("stopped");
      await sleep(env.environment.clock, STOPPED_RUNS_MS * env.random());
      app.kill();
    });
    return workload;
  }

  stop(): void {
    this.#loops.stop();
  }

  /** Lets every consumer group catch up, and the topics shrink. The checkers name whatever is left after that. */
  async audit(progressTimeoutMs: number): Promise<void> {
    const { environment, record } = this.#env;
    if (!(await this.#loops.ended(progressTimeoutMs))) return;
    await this.#join("stopped");
    await eventually(environment.clock, progressTimeoutMs, async () => {
      await this.#redrive();
      return eventually(environment.clock, EVERY_MS.lastRedrives, () =>
        this.#due.every((each) => this.#handled.has(each)),
      );
    });
    for (const stop of this.#stopWatching) stop();
    for (const topic of TOPICS) await this.#recordLastStarts(topic);
    record({ type: "audited" });
  }

  close(): void {
    this.stop();
    for (const stop of this.#stopWatching) stop();
    this.#env.close();
  }

  async #create(limited: LimitedTopic): Promise<void> {
    const { environment, record } = this.#env;
    const { topic, keepMs, keepBytes } = limited;
    const limits = { retentionMs: keepMs ?? "forever", retentionBytes: keepBytes } as const;
    await this.#admin.createTopic({ topic, queues: 2, ...limits, deadlineMs: LONG_TIMEOUT_MS });
    record({ type: "limited", ...limited, audiences: [...limited.audiences] });
    const onChange = (queue: number, offset: number): void => record({ type: "expired", topic, queue, offset });
    this.#stopWatching.push(watchMinOffsets(this.#admin, environment.clock, topic, onChange));
  }

  async #send({ topic, audiences }: LimitedTopic): Promise<void> {
    const { record } = this.#env;
    const value = this.#env.nextValue();
    record({ type: "publish", topic, value, bytes: BODY_BYTES });
    const { queueId, offset } = await this.#producer.send({ topic, body: bodyOf(value, undefined, BODY_BYTES) });
    record({ type: "published", value, queue: queueId, offset });
    this.#due.push(...audiences.map((audience) => `${audience}/${value}`));
  }

  async #join(audience: Audience): Promise<CrashableClient> {
    const app = this.#env.spawn();
    const options: PushConsumerOptions = {
      group: audience,
      topics: TOPICS.flatMap(({ topic, audiences }) => (audiences.includes(audience) ? topic : [])),
      from: "first",
      ...(audience === "failing" ? { maxRetries: 0 } : { orderly: true }),
      retryDelayMs: 3 * RETRY_DELAY_MS,
      deadlineMs: LONG_TIMEOUT_MS,
      onError: (): void => {},
    };
    await (await app.client).pushConsumer(options, (message) => this.#handle(audience, message));
    return app;
  }

  #handle(audience: Audience, message: Message): void {
    const value = valueOf(message);
    if (audience === "stuck" && value !== null && this.#isStuckOn(value)) throw new Error("as planned");
    const fails = audience === "failing" && value !== null && value % FAILS_EVERY_NTH === 0 && !message.redriven;
    const result = fails ? "deadLettered" : message.redriven ? "redriven" : "done";
    this.#env.record({ type: "processed", audience, value, result });
    if (fails) throw new Error("as planned");
    this.#handled.add(`${audience}/${value}`);
  }

  #isStuckOn(value: number): boolean {
    if (value % STUCK.everyNth !== 0) return false;
    const nowMs = this.#env.environment.clock.now();
    const untilMs = this.#stuckUntilMs.get(value) ?? (this.#loops.stopped ? 0 : nowMs + STUCK.ms);
    this.#stuckUntilMs.set(value, untilMs);
    return nowMs < untilMs;
  }

  async #redrive(): Promise<void> {
    await this.#admin.redrive({ group: "failing", deadlineMs: CALL_MS }).catch(this.#env.errorHandler("a redrive"));
  }

  async #recordLastStarts({ topic, keepBytes = 0 }: LimitedTopic): Promise<void> {
    const { environment, record } = this.#env;
    const queues = (): ReturnType<Admin["topicStatus"]> => this.#admin.topicStatus({ topic });
    await eventually(environment.clock, EXPIRY_MS, async () => {
      const kept = (await queues()).reduce((sum, { minOffset, maxOffset }) => sum + maxOffset - minOffset, 0);
      return kept * BODY_BYTES <= keepBytes;
    });
    for (const { queueId, minOffset } of await queues())
      record({ type: "expired", topic, queue: queueId, offset: minOffset });
  }
}
