import { type BatchReceipt, type ErrorCode, OrdoError, type QueueOffset, type RedrivenLetter } from "@ordomq/protocol";

const CLIPPED_CHARACTERS = 300;

export interface Refused {
  readonly kind: "refused";
  readonly code: ErrorCode;
  readonly message: string;
}

/** What applying a command came to. Every replica reaches the same one; the leader passes it on. */
export type Result =
  | { readonly kind: "done" }
  | { readonly kind: "receipts"; readonly runs: BatchReceipt[] }
  | { readonly kind: "redriven"; readonly letters: readonly RedrivenLetter[] }
  /** For each settlement, the messages on which it took effect. */
  | { readonly kind: "settled"; readonly messages: readonly (readonly QueueOffset[])[] }
  | Refused;

export const DONE: Result = { kind: "done" };

export function refused(code: ErrorCode, message: string): Refused {
  return { kind: "refused", code, message };
}

/** For a part of an error's message that a client has chosen. gRPC drops a reply whose trailers are too large. */
export function clipped(text: string): string {
  const characters = Array.from(text.slice(0, 2 * CLIPPED_CHARACTERS + 1));
  return characters.length > CLIPPED_CHARACTERS ? `${characters.slice(0, CLIPPED_CHARACTERS).join("")}...` : text;
}

export function errorOf({ code, message }: Refused): OrdoError {
  return new OrdoError(code, message);
}
