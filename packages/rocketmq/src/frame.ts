/**
 * A frame has the length of its rest (u32), the form of its header (u8), the header's length (u24), the header and the
 * body. Numbers are big-endian. Every client reads a JSON header, so this module writes no binary one.
 */
import { invalid, OrdoError } from "@ordomq/protocol";
import { type Command, type Fields, NO_BODY, type Request } from "./command.js";

export const FRAME_LIMITS = {
  /** RocketMQ's Java client takes no larger frame. */
  bytes: 16 * 1024 * 1024,
  /** JSON can take six bytes for each of the 32,767 that a message's properties may have. */
  headerBytes: 256 * 1024,
  fields: 256,
} as const;

/** RocketMQ 4.9.8. Java refuses SQL filters for a broker that is much older, and expects more of a newer one. */
const VERSION = 409;
const PREFIX_BYTES = 8;
const LANGUAGES = "JAVA CPP DOTNET PYTHON DELPHI ERLANG RUBY OTHER HTTP GO PHP OMS RUST".split(" ");

type Header = Omit<Command, "body">;

/** Returns the frame in chunks, which refer to the body. */
export function encodeFrame({ code, remark, fields, body = NO_BODY }: Request, flag: number, opaque: number): Buffer[] {
  const extFields = fields && asText(fields);
  const header = JSON.stringify({ code, flag, opaque, language: "JAVA", version: VERSION, remark, extFields });
  const chunks = Buffer.isBuffer(body) ? [body] : body;
  const head = Buffer.allocUnsafe(PREFIX_BYTES + Buffer.byteLength(header));
  head.writeUInt32BE(chunks.reduce((sum, { length }) => sum + length, head.length - 4));
  head.writeUInt32BE(head.write(header, PREFIX_BYTES), 4);
  return body === NO_BODY ? [head] : [head, ...chunks];
}

/** Takes one whole frame, and throws an `OrdoError` if it is malformed. The body shares its memory. */
export function decodeFrame(frame: Buffer): Command {
  if (frame.length < PREFIX_BYTES) throw malformed("it is too short");
  const [form, headerBytes] = [frame.readUInt8(4), frame.readUIntBE(5, 3)];
  const bodyAt = PREFIX_BYTES + headerBytes;
  if (form > 1) throw malformed(`its header has the unknown form ${form}`);
  if (bodyAt > frame.length) throw malformed("its header is longer than the frame");
  if (headerBytes > FRAME_LIMITS.headerBytes) throw malformed(`its header has over ${FRAME_LIMITS.headerBytes} bytes`);
  const { code, flag, opaque, language, version, remark, fields } =
    form === 0
      ? jsonHeader(frame.toString("utf8", PREFIX_BYTES, bodyAt))
      : binaryHeader(frame.subarray(PREFIX_BYTES, bodyAt));
  if (fields.size > FRAME_LIMITS.fields) throw malformed(`it has over ${FRAME_LIMITS.fields} fields`);
  return { code, flag, opaque, language, version, remark, fields, body: frame.subarray(bodyAt) };
}

/** Cuts a stream of bytes into frames. */
export class FrameReader {
  readonly #maxBytes: number;
  #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(maxBytes: number = FRAME_LIMITS.bytes) {
    this.#maxBytes = maxBytes;
  }

  /** The size of the next frame, or null until its length has arrived. Throws if that is over the limit. */
  get nextBytes(): number | null {
    if (this.#bytes < 4) return null;
    const bytes = 4 + this.#leading(4).readUInt32BE();
    if (bytes <= this.#maxBytes) return bytes;
    throw new OrdoError("MESSAGE_TOO_LARGE", `a frame has ${bytes} bytes, over the limit of ${this.#maxBytes}`);
  }

  add(chunk: Buffer): void {
    const last = this.#chunks.at(-1);
    // A frame that arrives byte by byte must not take an object for each.
    if (last !== undefined && last.length + chunk.length < 1024)
      this.#chunks.splice(-1, 1, Buffer.concat([last, chunk]));
    else this.#chunks.push(chunk);
    this.#bytes += chunk.length;
  }

  /** Returns null until the next frame is complete. */
  take(): Buffer | null {
    const bytes = this.nextBytes;
    if (bytes === null || bytes > this.#bytes) return null;
    const first = this.#leading(bytes);
    if (first.length > bytes) this.#chunks[0] = first.subarray(bytes);
    else this.#chunks.shift();
    this.#bytes -= bytes;
    return first.subarray(0, bytes);
  }

  /** Makes the first chunk at least this long, and copies no more than that. */
  #leading(bytes: number): Buffer {
    const [first = NO_BODY] = this.#chunks;
    if (first.length >= bytes) return first;
    const joined = Buffer.concat(this.#chunks, bytes);
    let skipped = 0;
    const rest = this.#chunks.map((chunk) =>
      chunk.subarray(Math.max(0, bytes - (skipped += chunk.length) + chunk.length)),
    );
    this.#chunks = [joined, ...rest.filter(({ length }) => length > 0)];
    return joined;
  }
}

function asText(fields: Fields): Record<string, string | undefined> {
  const texts: Record<string, string | undefined> = {};
  for (const name in fields) texts[name] = fields[name]?.toString();
  return texts;
}

function jsonHeader(text: string): Header {
  let header: unknown;
  try {
    header = JSON.parse(text);
  } catch {
    throw malformed("its header is not JSON");
  }
  if (!isObject(header)) throw malformed("its header is not an object");
  const { code, flag = 0, opaque = 0, language, version, remark, extFields } = header;
  if (!isInteger(code) || !isInteger(flag) || !isInteger(opaque))
    throw malformed("its code, flag or opaque is no number");
  const fields = new Map<string, string>();
  if (isObject(extFields)) {
    for (const name in extFields) {
      const value = extFields[name];
      if (typeof value === "string") fields.set(name, value);
      else if (typeof value === "number" || typeof value === "boolean") fields.set(name, String(value));
    }
  }
  return {
    code,
    flag,
    opaque,
    language: typeof language === "string" ? language : "OTHER",
    // The version is passed on in fields of 32 bits.
    version: isInteger(version) && version === (version | 0) ? version : 0,
    remark: typeof remark === "string" ? remark : "",
    fields,
  };
}

function binaryHeader(header: Buffer): Header {
  let at = 0;
  const skip = (bytes: number): number => {
    if ((at += bytes) > header.length) throw malformed("its header is cut short");
    return at - bytes;
  };
  const integer = (bytes: number): number => header.readIntBE(skip(bytes), bytes);
  const text = (lengthBytes: number): string =>
    header.toString("utf8", skip(header.readUIntBE(skip(lengthBytes), lengthBytes)), at);
  const [code, language, version] = [integer(2), LANGUAGES[integer(1)] ?? "OTHER", integer(2)];
  const [opaque, flag, remark] = [integer(4), integer(4), text(4)];
  const fields = new Map<string, string>();
  const end = integer(4) + at;
  const hasMore = (): boolean => at < end;
  while (hasMore()) fields.set(text(2), text(4));
  return { code, flag, opaque, language, version, remark, fields };
}

function isObject(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isInteger(value: unknown): value is number {
  return Number.isSafeInteger(value);
}

function malformed(problem: string): OrdoError {
  return invalid(`a frame is malformed: ${problem}`);
}
