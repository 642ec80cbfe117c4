/** The fields that RocketMQ's messages have and OrdoMQ's do not. They are stored as JSON in the record's extensions. */
import { FIELD, fieldOf, LIMITS } from "@ordomq/protocol";
import { z } from "zod";

const ANNEX_VERSION = 1;

const schema = z.object({
  v: z.literal(ANNEX_VERSION),
  bornHost: z.string().optional(),
  traceContext: z.string().optional(),
  deliverAtMs: z.int().min(0).max(LIMITS.timeMs).optional(),
  transaction: z.literal(true).optional(),
  /** For a transaction: a hash of the account and the client that sent it. */
  sender: z.string().optional(),
});

export type Annex = Omit<z.infer<typeof schema>, "v">;

export function encodeAnnex(annex: Annex): string {
  return JSON.stringify({ v: ANNEX_VERSION, ...annex });
}

/** Returns no fields if the extensions cannot be read, so that the message is still delivered. */
export function annexOf(record: Buffer): Annex {
  const text = fieldOf(record, 0, FIELD.annex)?.toString();
  try {
    return text === undefined ? {} : schema.parse(JSON.parse(text));
  } catch {
    return {};
  }
}
