import { type ErrorCode, OrdoError } from "@ordomq/client";
import type { Environment } from "@ordomq/transport";
import type { Recorder } from "../../history/events.js";
import type { VirtualNode } from "../../virtual/node.js";
import { CrashableClient } from "./crashable-client.js";
import type { Feature } from "./features.js";

/** Holds what the parts of a feature workload share: its description, clock, network, recorder and clients. */
export class WorkloadEnv {
  readonly feature: Feature;
  readonly environment: Environment;
  readonly record: Recorder;
  /** The current members. Only the simulator has them in this process. */
  readonly nodes: () => readonly VirtualNode[];
  readonly #nameServers: readonly string[];
  readonly #apps = new Set<CrashableClient>();

  constructor(
    feature: Feature,
    environment: Environment,
    nameServers: readonly string[],
    record: Recorder,
    nodes: () => readonly VirtualNode[] = () => [],
  ) {
    this.nodes = nodes;
    this.feature = feature;
    this.environment = environment;
    this.#nameServers = nameServers;
    this.record = record;
  }

  random(): number {
    return this.environment.random.fraction();
  }

  spawn(): CrashableClient {
    for (const app of this.#apps) if (!app.alive) this.#apps.delete(app);
    const app = new CrashableClient(this.environment, this.#nameServers);
    this.#apps.add(app);
    return app;
  }

  close(): void {
    for (const app of this.#apps) app.kill();
  }

  /**
   * Returns a rejection handler. Faults can explain a missed deadline, a full disk and the given codes; the handler
   * records any other error as an anomaly.
   */
  errorHandler(what: string, ...codes: ErrorCode[]): (error: unknown) => null {
    return (error): null => {
      if (error instanceof OrdoError && ["DEADLINE_EXCEEDED", "DISK_FULL", ...codes].includes(error.code)) return null;
      this.record({ type: "trouble", kind: "unexpected error", detail: `${what} failed: ${String(error)}` });
      return null;
    };
  }
}
