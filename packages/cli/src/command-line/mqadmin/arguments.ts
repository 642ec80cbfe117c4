/**
 * This module rewrites the arguments of `ordo admin` into a form that commander parses. mqadmin uses Apache Commons
 * CLI, which accepts more spellings of a flag than commander does.
 */
import { CliError } from "@ordomq/terminal";
import type { Command, Option } from "commander";
import { unknownCommandMessage } from "./unknown-command.js";

/** mqadmin's commands spell these flags differently. Every `ordo admin` command accepts all the spellings. */
const SYNONYMS = [
  ["brokerAddr", "brokerName", "broker"],
  ["clusterName", "cluster"],
  ["groupName", "consumerGroup", "group"],
  ["topic", "topicName"],
];

/** Gives the subcommand its canonical name, and writes each flag as `--long=value`. */
export function normalizeAdminArguments(program: Command, args: readonly string[]): string[] {
  const [first, second, ...rest] = args;
  const admin = program.commands.find((command) => command.name() === "admin");
  if (first !== "admin" || admin === undefined || second === undefined || second.startsWith("-")) return [...args];
  if (second === "help") return [first, second, ...rest.map((name) => commandOf(admin, name).name())];
  const command = commandOf(admin, second);
  return [first, command.name(), ...normalizeFlags(command, rest)];
}

function commandOf(admin: Command, written: string): Command {
  const name = written.trim().toLowerCase();
  const command = admin.commands.find((each) => each.name().toLowerCase() === name);
  if (command !== undefined) return command;
  throw new CliError(
    unknownCommandMessage(
      written.trim(),
      admin.commands.map((each) => each.name()),
    ),
  );
}

function normalizeFlags(command: Command, args: readonly string[]): string[] {
  const normalized: string[] = [];
  const given = new Map<Option, string>();
  // A script with Windows line endings can leave a lone CR as the last argument.
  const words = args.filter((word, i) => i < args.length - 1 || word !== "\r");
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (/^[\u2010-\u2015\u2212]/.test(word))
      throw new CliError(`${word} starts with a typographic dash; type a plain - instead`);
    const { option, attached } = flagOf(command, word);
    if (option === undefined) {
      normalized.push(word.trim());
      continue;
    }
    const takesNext =
      attached === undefined && (option.required || option.optional) && isValue(command, option, words[0]);
    const value = takesNext ? words.shift() : attached;
    // An unset shell variable leaves the next flag where the value was meant to be.
    if (value === undefined && option.required) throw new CliError(`${option.flags} has no value`);
    const flag = `${option.long}${value === undefined ? "" : `=${option.name() === "body" ? value : unquoted(value.trim())}`}`;
    // Conflicting values are rejected, since mqadmin would use the first and most programs would use the last.
    if (flag !== (given.get(option) ?? flag)) throw new CliError(`${option.flags} is given twice, with two values`);
    given.set(option, flag);
    normalized.push(flag);
  }
  return normalized;
}

/** Recognizes `-t`, `-t=x`, `-tx`, `--topic=x`, `-topic`, and an unambiguous prefix such as `--top`. */
function flagOf(command: Command, word: string): { option?: Option | undefined; attached?: string | undefined } {
  const [, dashes, name = "", attached] = /^(--?)([a-z][\w-]*)\s*(?:=(.*))?$/is.exec(word) ?? [];
  const short = command.options.find((option) => option.short === word.slice(0, 2));
  if (dashes === "-" && name.length === 1) return { option: short, attached };
  if (dashes !== undefined) {
    const prefixMatches = command.options.filter((option) => spellingsOf(option).some((each) => each.startsWith(name)));
    const option = findExactOption(command, name) ?? (prefixMatches.length === 1 ? prefixMatches[0] : undefined);
    if (option !== undefined) return { option, attached };
  }
  return short?.required || short?.optional ? { option: short, attached: word.slice(2) } : {};
}

function isValue(command: Command, option: Option, word: string | undefined): boolean {
  if (!word?.startsWith("-")) return word !== undefined;
  if (option.optional) return false;
  const flag = word.trim();
  return (
    !command.options.some(({ short }) => short === flag) &&
    findExactOption(command, flag.replace(/^--?/, "")) === undefined
  );
}

function findExactOption(command: Command, name: string): Option | undefined {
  return command.options.find((option) => spellingsOf(option).includes(name));
}

function spellingsOf(option: Option): readonly string[] {
  return SYNONYMS.find((names) => names.includes(option.name())) ?? [option.name()];
}

/** Commons CLI drops quotes that the shell has left, as in `-n \"a;b\"`. */
function unquoted(value: string): string {
  return value.replace(/^"([^"]*)"$/, "$1");
}
