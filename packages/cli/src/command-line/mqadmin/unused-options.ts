/** This module declares options for those flags of mqadmin that OrdoMQ has no use for. */
import { CliError } from "@ordomq/terminal";
import { Option } from "commander";

/** Declares a flag that is accepted and has no effect, because ignoring it is harmless. */
export function ignoredOption(flags: string, reason: string, parse?: (text: string) => unknown): Option {
  const option = new Option(flags, reason).helpGroup("Accepted for compatibility with mqadmin, with no effect:");
  return parse === undefined ? option : option.argParser(parse);
}

/**
 * Declares a flag that is rejected, because ignoring it would make the command do something that the user did not
 * intend.
 */
export function unsupportedOption(flags: string, reason: string): Option {
  return new Option(flags).hideHelp().argParser(() => {
    throw new CliError(`${flags} is not supported: ${reason}`);
  });
}
