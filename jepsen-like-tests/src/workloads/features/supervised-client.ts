import type { Client } from "@ordomq/client";
import { sleep } from "../../util/waiting.js";
import type { CrashableClient } from "./crashable-client.js";
import type { WorkloadEnv } from "./workload-env.js";

const MAX_FREEZE_MS = 4000;

/** Subscribes the consumers of an application that has just started. */
export type Subscribe = (client: Client, app: CrashableClient) => Promise<unknown>;

/** Runs a consuming application that pauses, closes and crashes, and starts it again each time. */
export class SupervisedClient {
  readonly #env: WorkloadEnv;
  readonly #subscribe: Subscribe;
  #app: CrashableClient | null = null;

  constructor(env: WorkloadEnv, subscribe: Subscribe) {
    this.#env = env;
    this.#subscribe = subscribe;
  }

  async start(): Promise<void> {
    const app = (this.#app = this.#env.spawn());
    await this.#subscribe(await app.client, app);
  }

  /** Pauses the application, or closes or kills it for `downMs`. Resolves once it is running again. */
  async churn(downMs: number = 0): Promise<void> {
    const { clock } = this.#env.environment;
    const app = this.#app;
    const roll = this.#env.random();
    if (app === null) return;
    if (roll < 0.3) {
      app.freeze();
      await sleep(clock, this.#env.random() * MAX_FREEZE_MS);
      return app.thaw();
    }
    if (roll < 0.6) await (await app.client).close().catch(this.#env.errorHandler("closing", "QUEUE_LOST"));
    app.kill();
    if (downMs > 0) await sleep(clock, downMs);
    await this.start();
  }
}
