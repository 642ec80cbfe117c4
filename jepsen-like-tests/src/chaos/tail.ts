import { closeSync, openSync, readSync } from "node:fs";

const CHUNK = Buffer.allocUnsafe(256 * 1024);

/** Reads the whole lines that another process has added to a file. */
export class Tail {
  readonly #file: number;
  #position = 0;

  constructor(path: string) {
    this.#file = openSync(path, "a+");
  }

  *lines(): Iterable<string> {
    for (;;) {
      const bytes = CHUNK.subarray(0, readSync(this.#file, CHUNK, 0, CHUNK.length, this.#position));
      const end = bytes.lastIndexOf(0x0a) + 1;
      if (end === 0 && bytes.length < CHUNK.length) return;
      // A line that fills the whole chunk is too long to be a history event, and is skipped.
      this.#position += end || bytes.length;
      yield* bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
    }
  }

  close(): void {
    closeSync(this.#file);
  }
}
