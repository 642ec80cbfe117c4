import { readFile } from "node:fs/promises";
import { quoted } from "@ordomq/protocol";
import { Pair, parseLines } from "dot-properties";
import { closest, distance } from "fastest-levenshtein";
import type { z } from "zod";
import { cannotRead, CliError } from "../terminal.js";

export interface ConfSpec<Shape extends z.ZodRawShape> {
  readonly schema: z.ZodObject<Shape>;
  /** Keys that real files have, and that change nothing here. */
  readonly inert: readonly string[];
}

export interface Conf<Values> {
  readonly values: Values;
  /** The known keys that the file sets, with their values as text. */
  readonly given: ReadonlyMap<string, string>;
  readonly warnings: string[];
  /** Each key that is not known, with the known one that it resembles, if any. */
  readonly unknown: readonly { readonly key: string; readonly nearest: string | null }[];
  /** An error about a key, which says where the key stands. */
  problem(key: string, problem: string): CliError;
}

/** Keys match in any case, and in the "corrected" spellings that people use. */
function fold(key: string): string {
  return key.toLowerCase().replace("dledger", "dleger").replace("maped", "mapped");
}

export async function readConfText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((cause: unknown) => Promise.reject(cannotRead(path, cause)));
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  // Bytes that are not UTF-8, as in GBK comments, decode to U+FFFD. They are an error only in a value.
  return new TextDecoder(encoding).decode(bytes);
}

/** Reads Java properties. The last duplicate wins, spaces around a value do not count, and an empty value is none. */
export function parseConf<Shape extends z.ZodRawShape>(
  path: string,
  text: string,
  spec: ConfSpec<Shape>,
): Conf<z.infer<z.ZodObject<Shape>>> {
  const known = new Map([...Object.keys(spec.schema.shape), ...spec.inert].map((key) => [fold(key), key]));
  const lines = new Map<string, number>();
  const given = new Map<string, string>();
  const unknown: { key: string; nearest: string | null }[] = [];
  const place = (key: string): string => (lines.has(key) ? `${path}:${lines.get(key)}` : path);
  const problem = (key: string, what: string): CliError => new CliError(`${place(key)}: ${key} ${what}`);

  for (const node of parseLines(text, true)) {
    if (!(node instanceof Pair)) continue;
    const written = node.key.trim();
    const key = known.get(fold(written));
    lines.set(key ?? written, text.slice(0, node.range[0]).split(/\r\n|\r|\n/).length);
    // Java would take a trailing comment as part of the value. No value here can sensibly hold " #".
    const value = node.value.replace(/(^|\s)#.*$/s, "").trim();
    if (key === undefined) {
      const nearest = closest(fold(written), [...known.keys()]);
      const similar = distance(fold(written), nearest) <= Math.max(2, nearest.length / 4);
      unknown.push({ key: written, nearest: similar ? (known.get(nearest) ?? null) : null });
    } else if (value === "") {
      given.delete(key);
    } else if (!spec.inert.includes(key) && value.includes("\uFFFD")) {
      throw problem(key, "has bytes that are not UTF-8; save the file as UTF-8");
    } else {
      given.set(key, value);
    }
  }

  const parsed = spec.schema.safeParse(Object.fromEntries(given));
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    const key = String(issue?.path[0]);
    throw problem(key, `is ${quoted(given.get(key))}, but ${issue?.message}`);
  }
  const warnings = unknown.map(
    ({ key, nearest }) => `${place(key)}: unknown key ${quoted(key)}${nearest ? `; did you mean ${nearest}?` : ""}`,
  );
  const inert = spec.inert.filter((key) => given.has(key));
  if (inert.length > 0) warnings.push(`${path}: these keys have no effect here: ${inert.join(", ")}`);
  return { values: parsed.data, given, warnings, unknown, problem };
}
