/** Shrinks a failing schedule to a smaller one that still fails. */
import * as fc from "fast-check";
import { check } from "../checkers/check.js";
import { type Chosen, parametersOf, type Schedule, schedulesOf } from "./schedule.js";
import { simulate } from "./simulate.js";

const SHRINK_LIMIT_MS = 120_000;

export async function passes(schedule: Schedule): Promise<boolean> {
  return check(await simulate(schedule)).verdict !== "fail";
}

/**
 * Returns the smallest failing schedule that fast-check reaches from this seed in two minutes, or null if the seed
 * passes.
 */
export async function shrink(
  seed: number,
  property: (schedule: Schedule) => Promise<boolean> = passes,
  chosen?: Chosen,
): Promise<Schedule | null> {
  const parameters = { ...parametersOf(seed), interruptAfterTimeLimit: SHRINK_LIMIT_MS };
  return (await fc.check(fc.asyncProperty(schedulesOf(chosen), property), parameters)).counterexample?.[0] ?? null;
}
