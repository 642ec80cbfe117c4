/** The result of applying one command. */
import { type BatchReceipt, type ErrorCode, OrdoError, type QueueOffset, type RedrivenLetter } from "@ordomq/protocol";

const CLIPPED_CHARACTERS = 300;

export interface Refused {
  readonly kind: "refused";
  readonly code: ErrorCode;
  readonly message: string;
}

/** Every replica reaches the same result, and the leader passes it on to the caller. */
export type Result =
  | { readonly kind: "done" }
  | { readonly kind: "receipts"; readonly receipts: BatchReceipt[] }
  | { readonly kind: "redriven"; readonly letters: readonly RedrivenLetter[] }
  | { readonly kind: "discarded"; readonly count: number }
  /** `missed` counts the expired messages once for each subscription that had yet to acknowledge them. */
  | { readonly kind: "expired"; readonly missed: number }
  /** For each update of in-flight messages, the messages on which it took effect. */
  | { readonly kind: "updated"; readonly messages: readonly (readonly QueueOffset[])[] }
  | Refused;

export const DONE: Result = { kind: "done" };

export function refused(code: ErrorCode, message: string): Refused {
  return { kind: "refused", code, message };
}

/** Shortens client-supplied text for an error message. gRPC drops a reply whose trailers are too large. */
export function clipped(text: string): string {
  const characters = Array.from(text.slice(0, 2 * CLIPPED_CHARACTERS + 1));
  return characters.length > CLIPPED_CHARACTERS ? `${characters.slice(0, CLIPPED_CHARACTERS).join("")}...` : text;
}

export function errorOf({ code, message }: Refused): OrdoError {
  return new OrdoError(code, message);
}
