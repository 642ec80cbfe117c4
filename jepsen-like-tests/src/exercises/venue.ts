import { type ErrorCode, OrdoError } from "@ordomq/client";
import type { Environment } from "@ordomq/protocol";
import type { Recorder } from "../history/events.js";
import type { Exercise } from "./exercises.js";
import { Mortal } from "./mortal.js";

/** Holds what the parts of a feature workload share: its description, clock, network, recorder and clients. */
export class Venue {
  readonly exercise: Exercise;
  readonly environment: Environment;
  readonly record: Recorder;
  readonly #nameServers: readonly string[];
  readonly #mortals = new Set<Mortal>();

  constructor(exercise: Exercise, environment: Environment, nameServers: readonly string[], record: Recorder) {
    this.exercise = exercise;
    this.environment = environment;
    this.#nameServers = nameServers;
    this.record = record;
  }

  chance(): number {
    return this.environment.random.fraction();
  }

  spawn(): Mortal {
    for (const mortal of this.#mortals) if (!mortal.alive) this.#mortals.delete(mortal);
    const mortal = new Mortal(this.environment, this.#nameServers);
    this.#mortals.add(mortal);
    return mortal;
  }

  close(): void {
    for (const mortal of this.#mortals) mortal.kill();
  }

  /**
   * Returns a rejection handler. Faults can explain a missed deadline, a full disk and the given codes; the handler
   * records any other error as an anomaly.
   */
  tolerating(what: string, ...codes: ErrorCode[]): (error: unknown) => null {
    return (error): null => {
      if (error instanceof OrdoError && ["DEADLINE_EXCEEDED", "DISK_FULL", ...codes].includes(error.code)) return null;
      this.record({ type: "trouble", kind: "unexpected error", detail: `${what} failed: ${String(error)}` });
      return null;
    };
  }
}
