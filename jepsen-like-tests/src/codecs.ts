import type { Codec } from "@ordomq/protocol";

/** Tells the type of a message on its way by the codec that its method names for it. */
export function isMessage<T>(wanted: Codec<T>, codec: unknown, _message: unknown): _message is T {
  return codec === wanted;
}
