/** The fields that RocketMQ's messages have and OrdoMQ's do not. They are stored as JSON in the record's extensions. */
import { FIELD, fieldOf, LIMITS } from "@ordomq/protocol";
import { z } from "zod";

const EXTENSIONS_VERSION = 1;

const schema = z.object({
  v: z.literal(EXTENSIONS_VERSION),
  /** The sender chose the queue, so the message keeps its order among those of the queue that have this too. */
  byQueue: z.literal(true).optional(),
  bornHost: z.string().optional(),
  traceContext: z.string().optional(),
  deliverAtMs: z.int().min(0).max(LIMITS.timeMs).optional(),
  transaction: z.literal(true).optional(),
  /** For a transaction: a hash of the account and the client that sent it. */
  sender: z.string().optional(),
  /** The application's own number on a message of the remoting protocol, unless it is 0. */
  flag: z.int32().optional(),
  /** The producer group of a transaction of the remoting protocol. */
  producerGroup: z.string().optional(),
  /** The message's own id, if the record has another: its own is too long, or the message is still scheduled. */
  messageId: z.string().optional(),
  /**
   * For a copy that `ordo migrate` has made: the message's offset on RocketMQ, and the one that the copy was to get.
   * A dead letter has the name of its queue on RocketMQ instead of the latter.
   */
  source: z.object({ series: z.string().optional(), offset: z.int(), copyOffset: z.int().optional() }).optional(),
});

export type Extensions = Omit<z.infer<typeof schema>, "v">;

/** `byQueue` comes first, where `isOrderedByQueue` finds it without parsing. */
export function encodeExtensions(extensions: Extensions): string {
  return JSON.stringify({ v: EXTENSIONS_VERSION, byQueue: undefined, ...extensions });
}

/** A producer's messages mostly have the same extensions, and parsing them costs more than the rest of a delivery. */
let last = { text: "", extensions: {} };

/** Returns no fields if the extensions cannot be read, so that the message is still delivered. */
export function extensionsOf(record: Buffer): Readonly<Extensions> {
  const text = fieldOf(record, 0, FIELD.extensions)?.toString();
  if (text === undefined) return {};
  if (text !== last.text) last = { text, extensions: parse(text) };
  return last.extensions;
}

function parse(text: string): Extensions {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return {};
  }
}
