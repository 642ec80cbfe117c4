/** This module has the schemas for conf values. Each error message completes the sentence "KEY is VALUE, but ...". */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf } from "@ordomq/protocol";
import { isHost, stripBrackets } from "@ordomq/transport";
import { z } from "zod";

export function parsedBy<T>(parse: (text: string) => T): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
      return z.NEVER;
    }
  });
}

export function wholeNumber(min: number, max: number): z.ZodType<number, string> {
  const inRange = (text: string): boolean => /^\+?\d+$/.test(text) && Number(text) >= min && Number(text) <= max;
  return z.string().refine(inRange, `it must be a whole number from ${min} to ${max}`).transform(Number);
}

export function decimal(min: number, max: number): z.ZodType<number, string> {
  const inRange = (text: string): boolean => /^\d+(\.\d+)?$/.test(text) && Number(text) >= min && Number(text) <= max;
  return z.string().refine(inRange, `it must be a number from ${min} to ${max}`).transform(Number);
}

export function oneOf<const Choice extends string>(...choices: Choice[]): z.ZodType<Choice, string> {
  return parsedBy((text) => {
    const choice = choices.find((each) => each.toLowerCase() === text.toLowerCase());
    if (choice === undefined) throw new Error(`it must be ${choices.join(" or ")}`);
    return choice;
  });
}

export const flag = oneOf("true", "false").transform((text) => text === "true");
export const port = wholeNumber(1, 65_535);
export const portOrOff = z.union([oneOf("off"), port], "it must be a port from 1 to 65535, or off");
export const name = z
  .string()
  .regex(/^[\w.%|-]{1,127}$/, "it must be up to 127 letters, digits or the characters . - _ % |");

export const host = z
  .string()
  .transform(stripBrackets)
  .refine(isHost, "it must be an IP address or a host name, without a port");

/** A path with `~` expanded. The result may still be relative. */
export const pathValue = z
  .string()
  .refine(
    (text) => !/^[a-z]:|\\/i.test(text),
    "that is a Windows path, and servers run on Linux and macOS; write one like /var/lib/ordomq",
  )
  .refine(
    (text) => !/^["']|\$\{/.test(text),
    "quotes and variables have no meaning in a conf file; write the path itself",
  )
  .transform((text) => (/^~(\/|$)/.test(text) ? join(homedir(), text.slice(1)) : text));

export const absolutePath = pathValue.transform((path) => resolve(path));
