/** This module builds commander parsers for the values of flags. */
import { messageOf } from "@ordomq/protocol";
import { InvalidArgumentError } from "commander";

export function integerFlag(min: number, max: number): (text: string) => number {
  return (text: string): number => {
    if (/^\+?\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

/** Wraps a parser so that commander reports its errors as a bad flag value. */
export function flagParser<T>(parse: (text: string) => T): (text: string) => T {
  return (text: string): T => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}
