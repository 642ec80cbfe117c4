/** Runs each seed that its parent sends, and answers with the outcome. */
import { outcomeOf } from "./survey.js";

process.on("message", (seed: number) => void outcomeOf(seed).then((outcome) => process.send?.(outcome)));
