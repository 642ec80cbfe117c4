/** This program is a worker of a sweep. It runs each seed that its parent sends, and answers with the outcome. */
import type { Chosen } from "./schedule.js";
import { outcomeOf } from "./sweep.js";

process.on("message", ({ seed, ...chosen }: Chosen & { seed: number }) => {
  void outcomeOf(seed, chosen).then((outcome) => process.send?.(outcome));
});
