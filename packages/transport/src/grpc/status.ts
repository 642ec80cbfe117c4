/** This module converts between `OrdoError` and a gRPC status, whose trailer `ordo-code` carries the error code. */
import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { OrdoError, toErrorCode } from "@ordomq/protocol";
import { connectFailureReason, isMessageTooLarge } from "./grpc-js-internals.js";

const CODE_TRAILER = "ordo-code";

export function toStatus({ code, message }: OrdoError): StatusObject {
  const metadata = new Metadata();
  metadata.set(CODE_TRAILER, code);
  // The text is shortened because oversized trailers are never sent. The round trip through a buffer replaces any lone
  // surrogate, which grpc-js cannot encode.
  const details = Buffer.from(message.slice(0, 4000)).toString();
  return { code: status.FAILED_PRECONDITION, details, metadata };
}

/** The error of a call whose deadline has passed. */
export class CallTimeoutError extends OrdoError {
  constructor(address: string) {
    super("UNAVAILABLE", `cannot reach ${address} (no answer in time)`);
  }
}

/** The error of a call that the server does not have. Only the caller can tell if that server is an older broker. */
export class UnknownMethodError extends OrdoError {
  constructor(address: string) {
    super("UNAVAILABLE", `cannot reach ${address} (another kind of server listens there)`);
  }
}

/** Whether an OrdoMQ server sent this status. Otherwise grpc-js or a proxy generated it. */
export function isServerStatus({ metadata }: StatusObject): boolean {
  return metadata.get(CODE_TRAILER).length > 0;
}

export function fromStatus(address: string, failure: StatusObject): OrdoError {
  const { code, details, metadata } = failure;
  const [ordoCode] = metadata.get(CODE_TRAILER);
  if (typeof ordoCode === "string") return new OrdoError(toErrorCode(ordoCode), details);
  if (code === status.DEADLINE_EXCEEDED) return new CallTimeoutError(address);
  if (isMessageTooLarge(failure))
    return new OrdoError("LIMIT_EXCEEDED", `a message to or from ${address} is too large (${details})`);
  if (code === status.UNIMPLEMENTED) return new UnknownMethodError(address);
  return new OrdoError("UNAVAILABLE", `cannot reach ${address} (${connectFailureReason(failure)})`);
}
