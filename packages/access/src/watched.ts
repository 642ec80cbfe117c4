import { readFile } from "node:fs/promises";
import { decodeTextFile, messageOf } from "@ordomq/protocol";

/** A file of keys or accounts cannot be used. The message is written for the operator, and holds no secret. */
export class SecurityError extends Error {
  override readonly name = "SecurityError";
}

export interface Parsed<T> {
  readonly value: T;
  readonly warnings: readonly string[];
}

/**
 * What some files said when they last made sense. Their content is compared, not their times, since tools replace files
 * through links and keep the times.
 */
export class Watched<T> {
  readonly paths: readonly string[];
  readonly #parse: (texts: readonly string[]) => Parsed<T>;
  #parsed: Parsed<T>;
  /** What the last look found, and what was last parsed. */
  #seen: string;
  #tried: string;

  private constructor(paths: readonly string[], texts: string[], parse: (texts: readonly string[]) => Parsed<T>) {
    this.paths = paths;
    this.#parse = parse;
    this.#parsed = parse(texts);
    this.#seen = this.#tried = JSON.stringify(texts);
  }

  static async open<T>(paths: readonly string[], parse: (texts: readonly string[]) => Parsed<T>): Promise<Watched<T>> {
    return new Watched(paths, await Promise.all(paths.map(readText)), parse);
  }

  get value(): T {
    return this.#parsed.value;
  }

  get warnings(): readonly string[] {
    return this.#parsed.warnings;
  }

  /** True if there is a new value. Throws once for each broken content. Two looks must agree, so half a write is not taken. */
  async look(): Promise<boolean> {
    const texts = await Promise.all(this.paths.map(readText)).catch(messageOf);
    const [before, now] = [this.#seen, JSON.stringify(texts)];
    this.#seen = now;
    if (now !== before || now === this.#tried) return false;
    this.#tried = now;
    if (typeof texts === "string") throw new SecurityError(texts);
    this.#parsed = this.#parse(texts);
    return true;
  }
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    const reason = { ENOENT: "there is no such file", EACCES: "this user may not", EISDIR: "it is a folder" }[
      error.code ?? ""
    ];
    throw new SecurityError(`cannot read ${path}: ${reason ?? error.code}`);
  });
  const text = decodeTextFile(bytes);
  if (text.trim() === "") throw new SecurityError(`${path} is empty`);
  return text;
}
