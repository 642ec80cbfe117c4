/** Every component receives its randomness as an argument, so that a seed can replay a simulated run. */
import { randomBytes } from "node:crypto";

export interface Randomness {
  /** A number in [0, 1). */
  fraction(): number;
  /** 16 hexadecimal digits. */
  id(): string;
}

export const systemRandomness: Randomness = {
  fraction: (): number => Math.random(),
  id: (): string => randomBytes(8).toString("hex"),
};
