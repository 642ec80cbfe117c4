import type { Codec } from "@ordomq/protocol";

/** Narrows the type of an intercepted message according to the codec that its RPC method declares for it. */
export function isMessage<T>(wanted: Codec<T>, codec: unknown, _message: unknown): _message is T {
  return codec === wanted;
}
