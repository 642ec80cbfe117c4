/** This package holds the general-purpose basics that know nothing about messaging. */
export { type Clock, systemClock, type Timer } from "./clock.js";
export { Condition } from "./condition.js";
export { type Randomness, systemRandomness } from "./randomness.js";
export { RangeSet } from "./range-set.js";
export { coalesced, every, sleep, withTimeout, yieldToLoop } from "./scheduling.js";
export { decodeTextFile } from "./text-file.js";
