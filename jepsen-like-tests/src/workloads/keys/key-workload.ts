/** Provides the frame of the key workloads: strict topics that are resized throughout the run, and their audit. */
import type { Admin } from "@ordomq/client";
import type { KeyWorkloadName } from "../../history/key-events.js";
import { LONG_TIMEOUT_MS } from "../features/features.js";
import { Loops } from "../features/loops.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { Leaders } from "./leaders.js";
import { Resizer } from "./resizer.js";
import { readStored } from "./stored.js";

/** What the clients of a key workload are given. */
export interface KeyContext {
  readonly env: WorkloadEnv;
  readonly loops: Loops;
  readonly admin: Admin;
  readonly leaders: Leaders;
}

/**
 * Gives the clients the time to catch up once the faults are over, and makes their last calls. It need not report those
 * that stay behind, since the checkers name the messages that they lack.
 */
export type Finish = (limitMs: number) => Promise<unknown>;

/** Describes one key workload. */
export interface KeyProgram {
  readonly topics: readonly string[];
  /** The consumer groups that must get every message. */
  readonly audiences: readonly string[];
  /** The mean pause between two resizes. */
  readonly resizeEveryMs: number;
  start(context: KeyContext): Promise<Finish>;
}

export class KeyWorkload {
  readonly #context: KeyContext;
  readonly #topics: readonly string[];
  readonly #resizer: Resizer;
  readonly #finish: Finish;

  private constructor(context: KeyContext, topics: readonly string[], resizer: Resizer, finish: Finish) {
    this.#context = context;
    this.#topics = topics;
    this.#resizer = resizer;
    this.#finish = finish;
  }

  static async start(env: WorkloadEnv, name: KeyWorkloadName, program: KeyProgram): Promise<KeyWorkload> {
    const { topics, audiences, resizeEveryMs } = program;
    const app = env.spawn();
    const { admin } = await app.client;
    const context = { env, admin, loops: new Loops(env), leaders: new Leaders(env, app.environment, admin) };
    env.record({ type: "keyWorkload", name, groups: env.brokerNames.length, audiences: [...audiences] });
    const resizer = new Resizer(env, context.leaders, topics);
    await resizer.createTopics(admin, LONG_TIMEOUT_MS);
    const finish = await program.start(context);
    context.loops.repeat(resizeEveryMs, () => resizer.resizeOne());
    return new KeyWorkload(context, topics, resizer, finish);
  }

  stop(): void {
    this.#context.loops.stop();
  }

  /** Every broker group must be healthy. No resize is requested from here on, so the brokers must finish them alone. */
  async audit(progressTimeoutMs: number): Promise<void> {
    const { env, loops, admin } = this.#context;
    const audit = async (): Promise<void> => {
      if (!(await loops.ended(progressTimeoutMs))) return;
      await this.#resizer.recordCopies(progressTimeoutMs);
      await this.#finish(progressTimeoutMs);
      for (const message of await readStored(admin, this.#topics)) env.record({ type: "stored", ...message });
      env.record({ type: "audited" });
    };
    await audit().catch((error: unknown) =>
      env.record({ type: "trouble", kind: "unexpected error", detail: `the audit failed: ${String(error)}` }),
    );
  }

  close(): void {
    this.stop();
    this.#context.env.close();
  }
}
