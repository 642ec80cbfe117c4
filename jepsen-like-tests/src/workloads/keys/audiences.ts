import type { EventOf } from "../../history/events.js";
import type { WorkloadEnv } from "../features/workload-env.js";

const FAILURE_SHARE = 0.05;

/** Decides and records how each delivery of the workload `resize` ends, and counts what each consumer group has had. */
export class Audiences {
  readonly #env: WorkloadEnv;
  readonly #handled = new Map<string, Set<number | null>>();

  constructor(env: WorkloadEnv) {
    this.#env = env;
  }

  /** Returns whether the handler succeeds. One that fails blocks its key, and so holds the key in an old generation. */
  consume(audience: string, delivery: Pick<EventOf<"consumed">, "value" | "position" | "epoch">): boolean {
    const succeeds = this.#env.random() >= FAILURE_SHARE;
    this.#env.record({ type: "consumed", audience, ...delivery, succeeds });
    if (succeeds) this.add(audience, delivery.value);
    return succeeds;
  }

  add(audience: string, value: number | null): void {
    this.#handled.set(audience, (this.#handled.get(audience) ?? new Set()).add(value));
  }

  countOf(audience: string): number {
    return this.#handled.get(audience)?.size ?? 0;
  }
}
