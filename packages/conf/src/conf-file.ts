/**
 * This module reads and writes conf files in RocketMQ's format (Java properties). It validates the values against a
 * schema, applies ORDO_ environment variables, and suggests the intended key for a misspelt one.
 */
import { readFile } from "node:fs/promises";
import { quoted } from "@ordomq/protocol";
import { decodeTextFile } from "@ordomq/runtime";
import { cannotRead, CliError, EXIT_WITH_PARENT_VARIABLE } from "@ordomq/terminal";
import { Pair, parseLines, stringify } from "dot-properties";
import { closest, distance } from "fastest-levenshtein";
import type { z } from "zod";

export type Environment = Readonly<Record<string, string | undefined>>;

const VARIABLE_PREFIX = "ORDO_";
const MAX_IGNORED_KEYS_LISTED = 12;
/**
 * A dump of RocketMQ's settings can be used as a conf file. These patterns match the log prefix that `mqbroker -p` puts
 * before each key, and the heading with which `mqadmin getBrokerConfig` names a server.
 */
const ROCKETMQ_DUMP = { prefix: /^[\d-]{10} [\d\\:,]+ INFO main - /gm, heading: /^={12}.*={12}/gm } as const;

export interface ConfSpec<Shape extends z.ZodRawShape> {
  readonly schema: z.ZodObject<Shape>;
  /** RocketMQ keys that are accepted and have no effect. */
  readonly ignored: readonly string[];
  /** These variables override the file. For example, `ORDO_LISTEN_PORT` overrides `listenPort`. */
  readonly environment?: Environment | undefined;
}

interface UnknownKey {
  readonly key: string;
  readonly value: string;
  /** The known key that this one resembles, if any. */
  readonly nearest: string | null;
}

export interface Conf<Values> {
  readonly values: Values;
  /** The known keys that the file sets, with their values as text. */
  readonly given: ReadonlyMap<string, string>;
  readonly warnings: string[];
  readonly unknown: readonly UnknownKey[];
  /** Builds an error about a key, with the file and line or the variable that set it. */
  problem(key: string, problem: string): CliError;
}

/**
 * Keys match in any case and with or without dots and underscores. RocketMQ's own misspellings, "dLeger" and "maped",
 * also match "dLedger" and "mapped".
 */
function normalizeKey(key: string): string {
  return key.toLowerCase().replaceAll(/[_.]/g, "").replace("dledger", "dleger").replace("maped", "mapped");
}

export function isConfVariable(name: string): boolean {
  return name.startsWith(VARIABLE_PREFIX) && name !== EXIT_WITH_PARENT_VARIABLE;
}

export async function readConfText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((cause: unknown) => Promise.reject(cannotRead(path, cause)));
  // Bytes that are not UTF-8, as in GBK comments, decode to U+FFFD. They are an error only in a value.
  return decodeTextFile(bytes);
}

/** Reads the file that a server's `-c` names. With no file, the text is empty and every key has its default. */
export async function readServerConf(configFile: string | undefined): Promise<[path: string, text: string]> {
  if (configFile === undefined) return ["the default settings", ""];
  const text = await readConfText(configFile);
  // An empty file may be a failed copy, which must not turn a member of a broker group into a single node.
  if (text.trim() === "") throw new CliError(`${configFile} is empty; leave out -c for the default settings`);
  return [configFile, text];
}

export function formatConf(settings: Readonly<Record<string, string | number | boolean>>): string {
  const texts = Object.entries(settings).map(([key, value]) => [key, String(value)]);
  return `${stringify(texts, { keySep: "=", lineWidth: null, latin1: false })}\n`;
}

/**
 * Parses Java properties. The last duplicate wins, spaces around a value are dropped, and an empty value unsets the
 * key.
 */
export function parseConf<Shape extends z.ZodRawShape>(
  path: string,
  content: string,
  spec: ConfSpec<Shape>,
): Conf<z.infer<z.ZodObject<Shape>>> {
  if ((content.match(ROCKETMQ_DUMP.heading)?.length ?? 0) > 1)
    throw new CliError(`${path}: it holds the settings of several servers; keep those under one "====" line`);
  const text = content.replaceAll(ROCKETMQ_DUMP.prefix, "").replaceAll(ROCKETMQ_DUMP.heading, "");
  const known = new Map([...Object.keys(spec.schema.shape), ...spec.ignored].map((key) => [normalizeKey(key), key]));
  const locations = new Map<string, string>();
  const given = new Map<string, string>();
  const unknown: UnknownKey[] = [];
  const locationOf = (key: string): string => locations.get(key) ?? path;
  const problem = (key: string, what: string): CliError => new CliError(`${locationOf(key)}: ${key} ${what}`);
  const nearestTo = (written: string): string | null => {
    const nearest = closest(normalizeKey(written), [...known.keys()]);
    const similar = distance(normalizeKey(written), nearest) <= Math.max(2, nearest.length / 4);
    // A full-width ＝ or ： is not a separator, so the value ends up in the key. Only the key's start is compared then.
    return known.get(similar ? nearest : normalizeKey(/^[\w.]*/.exec(written)?.[0] ?? "")) ?? null;
  };
  const addEntry = (written: string, value: string, where: string): void => {
    const key = known.get(normalizeKey(written));
    locations.set(key ?? written, where);
    if (key === undefined) unknown.push({ key: written, value, nearest: nearestTo(written) });
    else if (value === "") given.delete(key);
    else if (spec.ignored.includes(key) || !value.includes("\uFFFD")) given.set(key, value);
    else throw problem(key, "has bytes that are not UTF-8; save the file as UTF-8");
  };

  for (const node of parseLines(text, true)) {
    if (!(node instanceof Pair)) continue;
    const written = node.key.trim();
    const where = `${path}:${text.slice(0, node.range[0]).split(/\r\n|\r|\n/).length}`;
    const [, ...continued] = text.slice(node.range[0], node.range[3]).split(/\r\n|\r|\n/);
    // A trailing backslash continues the value on the next line. It can be accidental: a Windows path can end in one,
    // and so can the bytes of a GBK character.
    const swallowed = continued
      .map((line) => /^\s*([\w.]+)\s*(?:[=:]|\s\S)/.exec(line)?.[1] ?? "")
      .find((key) => known.has(normalizeKey(key)));
    if (swallowed !== undefined) {
      throw new CliError(
        `${where}: the line ends in a backslash, which makes ${swallowed} a part of its value; remove the backslash`,
      );
    }
    if (/^[\w.]+[＝：]/.test(written) && nearestTo(written) !== null) {
      throw new CliError(`${where}: ${nearestTo(written)} is followed by a full-width sign; write a plain =`);
    }
    // Java would take a trailing comment as part of the value. No value here can sensibly hold " #".
    addEntry(written, node.value.replace(/(^|\s)#.*$/s, "").trim(), where);
  }
  for (const [name, value = ""] of Object.entries(spec.environment ?? {}).filter(([each]) => isConfVariable(each))) {
    const written = name.slice(VARIABLE_PREFIX.length);
    // A variable that resembles no key is skipped without a warning, because Kubernetes sets variables such as
    // ORDO_SERVICE_HOST for a service named "ordo".
    if (nearestTo(written) !== null) addEntry(written, value.trim(), `the variable ${name}`);
  }

  const parsed = spec.schema.safeParse(Object.fromEntries(given));
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    const key = String(issue?.path[0]);
    throw problem(key, `is ${quoted(given.get(key))}, but ${issue?.message}`);
  }
  const warnings = unknown.map(
    ({ key, nearest }) =>
      `${locationOf(key)}: unknown key ${quoted(key)}${nearest ? `; did you mean ${nearest}?` : ""}`,
  );
  const ignored = [...given.keys()].filter((key) => spec.ignored.includes(key));
  const more = ignored.splice(MAX_IGNORED_KEYS_LISTED).length;
  if (ignored.length > 0)
    warnings.push(
      `${path}: these keys have no effect here: ${ignored.join(", ")}${more > 0 ? ` and ${more} more` : ""}`,
    );
  return { values: parsed.data, given, warnings, unknown, problem };
}

/** Throws if an unknown key looks like a misspelling of one of `keys`, whose defaults must not silently apply. */
export function rejectTypos(conf: Conf<unknown>, keys: readonly string[]): void {
  const typo = conf.unknown.find(
    ({ nearest }) => nearest !== null && keys.includes(nearest) && !conf.given.has(nearest),
  );
  if (typo) throw conf.problem(typo.key, `is not a key; did you mean ${typo.nearest}?`);
}
