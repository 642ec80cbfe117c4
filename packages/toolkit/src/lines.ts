import { createReadStream } from "node:fs";
import { addAbortSignal } from "node:stream";
import { LIMITS } from "@ordomq/protocol";
import { cannotRead, CliError, systemCode } from "./terminal.js";

const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);

/**
 * The lines of a file, or of standard input for `-`, as the bytes that they are: without their LF or CRLF, and without
 * a leading byte order mark. It ends early, with no partial line, once `signal` aborts.
 */
export async function* readLines(path: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  const name = path === "-" ? "standard input" : path;
  let parts: Buffer[] = [];
  let partBytes = 0;
  let number = 0;
  const takeLine = (): Buffer => {
    let line = Buffer.concat(parts);
    parts = [];
    partBytes = 0;
    if (++number === 1) {
      if (/^(fffe|feff)/.test(line.toString("hex", 0, 2))) throw new CliError(`${name} is UTF-16; save it as UTF-8`);
      if (line.subarray(0, 3).equals(UTF8_BOM)) line = line.subarray(3);
    }
    return line.at(-1) === 0x0d ? line.subarray(0, -1) : line;
  };
  try {
    const input: AsyncIterable<Buffer> = addAbortSignal(signal, path === "-" ? process.stdin : createReadStream(path));
    for await (const chunk of input) {
      let start = 0;
      for (let end = chunk.indexOf(0x0a); end >= 0 && !signal.aborted; end = chunk.indexOf(0x0a, start)) {
        parts.push(chunk.subarray(start, end));
        start = end + 1;
        yield takeLine();
      }
      parts.push(chunk.subarray(start));
      partBytes += chunk.length - start;
      if (partBytes > LIMITS.frameBytes)
        throw new CliError(`line ${number + 1} of ${name} is longer than any message may be`);
    }
    if (partBytes > 0 && !signal.aborted) yield takeLine();
  } catch (error) {
    if (!signal.aborted) throw systemCode(error) === "" ? error : cannotRead(name, error);
  }
}
