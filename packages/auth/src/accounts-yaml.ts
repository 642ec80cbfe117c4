/**
 * This module parses the YAML of an accounts file, and tolerates or explains what editors and copying from web pages do
 * to the text. No error shows the text of a line.
 */
import { isMap, isNode, isScalar, LineCounter, parse, parseDocument, visit, type YAMLError } from "yaml";
import { SecurityError } from "./watched-files.js";

/** In the failsafe schema every value is text, so a secret of digits keeps its leading zeros. */
const YAML_OPTIONS = { schema: "failsafe", prettyErrors: false, logLevel: "silent" } as const;

/** Mistakes that are hard to see in an editor. They are looked for only on a line that has an error. */
const LOOKALIKES: readonly (readonly [RegExp, string])[] = [
  [/[\u200b-\u200f\u2060\ufeff]/, "this line has an invisible character; type it again"],
  [/^[\w\s-]+\uff1a/, "this line has a full-width colon; type a plain : and a space"],
  [/^\s*[\u2010-\u2015\u2212]/, "this line starts with a typographic dash; type a plain -"],
  [/^[^#]*[\u2018\u2019\u201c\u201d]/, "this line has typographic quotes; type plain ones"],
  [/^\s*```/, "this line is a Markdown fence; remove it"],
  [/^[\s-]*\w+:\S/, "a key's colon needs a space after it"],
];

export interface AccountsText {
  readonly content: unknown;
  /** Builds an error with the line number of the value at this path, or of one of that value's keys. */
  readonly problemAt: (steps: readonly PropertyKey[], key: string | undefined, what: string) => SecurityError;
}

export function parseAccountsText(path: string, saved: string): AccountsText {
  if (saved.trim() === "") throw new SecurityError(`${path} is empty`);
  const written = saved.replaceAll(/\r\n?/g, "\n");
  // Each space is replaced by exactly one character, so positions in `text` are also valid in `written`.
  const text = written.replaceAll(/\p{Zs}/gu, " ");
  const lineCounter = new LineCounter();
  const problem = (offset: number, what: string): SecurityError => {
    const { line } = lineCounter.linePos(offset);
    const source = text.split("\n")[line - 1] ?? "";
    return new SecurityError(`${path}:${line}: ${LOOKALIKES.find(([pattern]) => pattern.test(source))?.[1] ?? what}`);
  };
  const document = parseDocument(text, { ...YAML_OPTIONS, lineCounter });
  const [syntaxError] = [...document.errors, ...document.warnings];
  if (syntaxError !== undefined)
    throw problem(
      syntaxError.pos[0],
      `this is not valid YAML (${syntaxError.code.toLowerCase().replaceAll("_", " ")}); ${hintFor(syntaxError)}`,
    );
  visit(document, {
    Pair(_, { key, value }) {
      if (!isScalar(key) || key.value !== "secretKey" || !isScalar(value) || !value.range) return;
      const [start, end] = value.range;
      const secret = written.slice(start, end);
      if (/^[\u2018\u201c].*[\u2019\u201d]$/.test(secret)) throw problem(start, "");
      if (value.type === "PLAIN" && /\n\s*- /.test(secret))
        throw problem(
          start,
          "the list below this line has no key, such as topicPerms, and would be part of the secret",
        );
      // Within a secret, a no-break space must be kept as it was written.
      if (secret !== text.slice(start, end)) value.value = parse(secret, YAML_OPTIONS);
    },
  });
  let content: unknown;
  try {
    content = document.toJS();
  } catch {
    throw new SecurityError(
      `${path}: a YAML alias is undefined or expands too far; put quotes around a value that starts with *`,
    );
  }
  const problemAt: AccountsText["problemAt"] = (steps, key, what) => {
    const node = [steps, steps.slice(0, -1)].map((each) => document.getIn(each, true)).find(isNode);
    const keys = isMap(node) ? node.items.map((item) => item.key).filter(isScalar) : [];
    return problem((keys.find(({ value }) => value === key) ?? node)?.range?.[0] ?? 0, what);
  };
  return { content, problemAt };
}

function hintFor({ code }: YAMLError): string {
  if (code === "TAB_AS_INDENT") return "indent with spaces";
  if (code === "DUPLICATE_KEY") return "remove one of the two, or start the next account with a dash";
  if (code === "MULTIPLE_DOCS") return "remove the line of three dashes, and keep one list of accounts";
  return "check the indentation, and put quotes around a value that starts with a sign such as % or !";
}
