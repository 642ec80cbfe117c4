/** This module polls configuration files for changes, and keeps their last valid content. */
import { readFile } from "node:fs/promises";
import { messageOf } from "@ordomq/protocol";
import { decodeTextFile } from "@ordomq/runtime";

/** A file of keys or accounts cannot be used. The message is written for the operator, and holds no secret. */
export class SecurityError extends Error {
  override readonly name = "SecurityError";
}

export interface Parsed<T> {
  readonly value: T;
  readonly warnings: readonly string[];
}

/**
 * The last valid value that was parsed from a set of files. Polling compares content and not modification times, since
 * tools replace files through links and preserve the times.
 */
export class WatchedFiles<T> {
  readonly paths: readonly string[];
  readonly #parse: (texts: readonly string[]) => Parsed<T>;
  #parsed: Parsed<T>;
  /** The content that the last poll read, and the content that was last parsed. */
  #lastRead: string;
  #lastParsed: string;

  private constructor(paths: readonly string[], texts: string[], parse: (texts: readonly string[]) => Parsed<T>) {
    this.paths = paths;
    this.#parse = parse;
    this.#parsed = parse(texts);
    this.#lastRead = this.#lastParsed = JSON.stringify(texts);
  }

  static async open<T>(
    paths: readonly string[],
    parse: (texts: readonly string[]) => Parsed<T>,
  ): Promise<WatchedFiles<T>> {
    return new WatchedFiles(paths, await Promise.all(paths.map(readText)), parse);
  }

  get value(): T {
    return this.#parsed.value;
  }

  get warnings(): readonly string[] {
    return this.#parsed.warnings;
  }

  /**
   * Returns true if there is a new value, and throws once for each invalid version of the files. Two consecutive polls
   * must read the same content, so that a half-written file is not loaded.
   */
  async poll(): Promise<boolean> {
    const texts = await Promise.all(this.paths.map(readText)).catch(messageOf);
    const [before, now] = [this.#lastRead, JSON.stringify(texts)];
    this.#lastRead = now;
    if (now !== before || now === this.#lastParsed) return false;
    this.#lastParsed = now;
    if (typeof texts === "string") throw new SecurityError(texts);
    this.#parsed = this.#parse(texts);
    return true;
  }
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    const reason = { ENOENT: "there is no such file", EACCES: "permission denied", EISDIR: "it is a folder" }[
      error.code ?? ""
    ];
    throw new SecurityError(`cannot read ${path}: ${reason ?? error.code}`);
  });
  const text = decodeTextFile(bytes);
  if (text.trim() === "") throw new SecurityError(`${path} is empty`);
  return text;
}
