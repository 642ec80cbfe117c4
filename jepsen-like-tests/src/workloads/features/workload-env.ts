import { type ErrorCode, OrdoError } from "@ordomq/client";
import type { Environment, Network } from "@ordomq/transport";
import type { Recorder } from "../../history/events.js";
import { oneOf } from "../../util/random.js";
import { isNotRegistered } from "../../util/registration.js";
import type { VirtualNode } from "../../virtual/node.js";
import { type RetentionPlan, type TopicRetention, topicRetentionOf } from "../retention.js";
import { CrashableClient } from "./crashable-client.js";
import type { Feature } from "./features.js";

/** Holds what the parts of a feature workload share: its description, clock, network, recorder and clients. */
export class WorkloadEnv {
  readonly feature: Feature;
  readonly environment: Environment;
  readonly record: Recorder;
  readonly brokerNames: readonly string[];
  /** The settings that keep a topic whole, if the brokers would not. */
  readonly topicRetention: TopicRetention;
  /** The current members. Only the simulator has them in this process. */
  readonly nodes: () => readonly VirtualNode[];
  readonly nameServers: readonly string[];
  readonly #apps = new Set<CrashableClient>();
  #lastValue = 0;
  #closed = false;

  constructor(
    feature: Feature,
    environment: Environment,
    nameServers: readonly string[],
    brokerNames: readonly string[],
    record: Recorder,
    retention: RetentionPlan | null,
    nodes: () => readonly VirtualNode[] = () => [],
  ) {
    this.nodes = nodes;
    this.topicRetention = topicRetentionOf(retention);
    this.brokerNames = brokerNames;
    this.feature = feature;
    this.environment = environment;
    this.nameServers = nameServers;
    this.record = record;
  }

  get closed(): boolean {
    return this.#closed;
  }

  random(): number {
    return this.environment.random.fraction();
  }

  oneOf<T>(choices: readonly T[]): T {
    return oneOf(() => this.random(), choices);
  }

  /** Returns a number that nothing else in the workload has. */
  nextValue(): number {
    return ++this.#lastValue;
  }

  spawn(network: Network = this.environment.network): CrashableClient {
    for (const app of this.#apps) if (!app.alive) this.#apps.delete(app);
    const app = new CrashableClient({ ...this.environment, network }, this.nameServers);
    this.#apps.add(app);
    return app;
  }

  recordNoProgress(what: string): void {
    this.record({ type: "trouble", kind: "no progress", detail: `in the feature workload, ${what}` });
  }

  close(): void {
    this.#closed = true;
    for (const app of this.#apps) app.kill();
  }

  /**
   * Returns a rejection handler. Faults can explain a missed deadline, a full disk, a broker group that is not
   * registered, and the given codes; the handler records any other error as an anomaly.
   */
  errorHandler(what: string, ...codes: ErrorCode[]): (error: unknown) => null {
    return (error): null => {
      if (error instanceof OrdoError && ["DEADLINE_EXCEEDED", "DISK_FULL", ...codes].includes(error.code)) return null;
      if (isNotRegistered(error)) return null;
      this.record({ type: "trouble", kind: "unexpected error", detail: `${what} failed: ${String(error)}` });
      return null;
    };
  }
}
