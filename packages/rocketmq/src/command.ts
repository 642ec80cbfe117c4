/** A command is a request or a reply of the remoting protocol. Both ends of a connection send requests. */
import { invalid, quoted } from "@ordomq/protocol";

export const NO_BODY: Buffer = Buffer.alloc(0);
export const FLAG = { reply: 1, oneWay: 2 } as const;

export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

/** A command as it has arrived. */
export interface Command {
  readonly code: number;
  readonly flag: number;
  /** A reply repeats this number of its request. */
  readonly opaque: number;
  /** In capitals, as in "JAVA". */
  readonly language: string;
  readonly version: number;
  readonly remark: string;
  readonly fields: ReadonlyMap<string, string>;
  readonly body: Buffer;
}

/** A request to be sent. Its fields go out as text, without those that are undefined. */
export interface Request {
  readonly code: number;
  readonly remark?: string | undefined;
  readonly fields?: Fields | undefined;
  readonly body?: Buffer | readonly Buffer[] | undefined;
}

/** Without a code, a reply reports success. */
export type Reply = Partial<Request>;

/** A reply that reports a failure, with its response code. */
export class RemotingError extends Error {
  override readonly name = "RemotingError";
  readonly code: number;

  constructor(code: number, remark: string) {
    super(remark);
    this.code = code;
  }
}

/** Throws if the field is missing and has no fallback. */
export function textField({ fields }: Pick<Command, "fields">, name: string, fallback?: string): string {
  const text = fields.get(name) ?? fallback;
  if (text === undefined) throw invalid(`the field ${name} is missing`);
  return text;
}

/** Throws if the field is no whole number. One beyond 2^53, such as Java's largest long, is rounded. */
export function integerField(command: Pick<Command, "fields">, name: string, fallback?: number): number {
  const text = textField(command, name, fallback?.toString());
  if (/^-?\d{1,19}$/.test(text)) return Number(text);
  throw invalid(`the field ${name} must be a whole number, not ${quoted(text)}`);
}
