export {
  type Clock,
  coalesced,
  Condition,
  every,
  type Randomness,
  sleep,
  systemClock,
  systemRandomness,
  type Timer,
  yieldToLoop,
} from "./clock.js";
export { RangeSet } from "./range-set.js";
export { decodeTextFile } from "./text-file.js";
