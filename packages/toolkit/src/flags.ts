import { InvalidArgumentError } from "commander";
import { wholeNumber } from "./conf/values.js";

/** A parser for a flag's value. */
export function whole(least: number, most: number): (text: string) => number {
  return (text: string): number => {
    const parsed = wholeNumber(least, most).safeParse(text);
    if (!parsed.success) throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
    return parsed.data;
  };
}
