/** This module splits a file or standard input into lines of raw bytes, which commands send as messages or parse. */
import { createReadStream } from "node:fs";
import { addAbortSignal } from "node:stream";
import { LIMITS } from "@ordomq/protocol";
import { cannotRead, CliError, errnoCode } from "./terminal.js";

const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);
const UTF16_BY_BOM: Readonly<Record<string, string>> = { fffe: "utf-16le", feff: "utf-16be" };
const [LF, CR] = [0x0a, 0x0d];

/**
 * Yields the lines of a file, or of standard input for `-`, as raw bytes without the LF or CRLF and without a leading
 * byte order mark. In input that has no LF, CR ends a line. UTF-16 input is converted to UTF-8. Once `signal` aborts,
 * the generator ends without yielding a partial line.
 */
export async function* readLines(path: string, signal: AbortSignal): AsyncGenerator<Buffer> {
  const name = path === "-" ? "standard input" : path;
  let lineEnd = LF;
  let parts: Buffer[] = [];
  let partBytes = 0;
  let number = 0;
  const takeParts = (): Buffer => {
    const bytes = Buffer.concat(parts);
    parts = [];
    partBytes = 0;
    return bytes;
  };
  const takeLine = (): Buffer => {
    let line = takeParts();
    if (++number === 1 && line.subarray(0, 3).equals(UTF8_BOM)) line = line.subarray(3);
    return line.at(-1) === CR ? line.subarray(0, -1) : line;
  };
  function* split(chunk: Buffer): Generator<Buffer> {
    let start = 0;
    for (let end = chunk.indexOf(lineEnd); end >= 0 && !signal.aborted; end = chunk.indexOf(lineEnd, start)) {
      parts.push(chunk.subarray(start, end));
      start = end + 1;
      yield takeLine();
    }
    parts.push(chunk.subarray(start));
    partBytes += chunk.length - start;
  }
  const splitAtCr = (): Generator<Buffer> => {
    lineEnd = CR;
    return split(takeParts());
  };
  try {
    const input: AsyncIterable<Buffer> = addAbortSignal(signal, path === "-" ? process.stdin : createReadStream(path));
    for await (const chunk of transcodeUtf16(input, name)) {
      yield* split(chunk);
      if (number === 0 && partBytes > LIMITS.frameBytes) yield* splitAtCr();
      if (partBytes > LIMITS.frameBytes)
        throw new CliError(`line ${number + 1} of ${name} is longer than any message may be`);
    }
    if (number === 0) yield* splitAtCr();
    if (partBytes > 0 && !signal.aborted) yield takeLine();
  } catch (error) {
    if (!signal.aborted) throw errnoCode(error) === "" ? error : cannotRead(name, error);
  }
}

/** Converts UTF-16, which Windows PowerShell writes for `>`, to UTF-8. Any other bytes pass unchanged. */
async function* transcodeUtf16(input: AsyncIterable<Buffer>, name: string): AsyncGenerator<Buffer> {
  let decoder: InstanceType<typeof TextDecoder> | null | undefined;
  const decode = (chunk?: Buffer): Buffer => {
    try {
      return Buffer.from(decoder?.decode(chunk, { stream: chunk !== undefined }) ?? "");
    } catch (cause) {
      throw new CliError(`${name} starts as UTF-16 does, but is not valid UTF-16; save it as UTF-8`, { cause });
    }
  };
  for await (const chunk of input) {
    if (decoder === undefined) {
      const encoding = UTF16_BY_BOM[chunk.toString("hex", 0, 2)];
      decoder = encoding === undefined ? null : new TextDecoder(encoding, { fatal: true });
    }
    yield decoder === null ? chunk : decode(chunk);
  }
  if (decoder) yield decode();
}
