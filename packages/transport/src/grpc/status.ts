/** This module converts between `OrdoError` and a gRPC status, whose trailer `ordo-code` carries the error code. */
import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import { OrdoError, toErrorCode } from "@ordomq/protocol";

const CODE_TRAILER = "ordo-code";

/** grpc-js passes on only the text of a failed handshake. */
const TLS_PROBLEMS = [
  [/before secure TLS connection|wrong version number/, "it hung up during the TLS handshake, and may not serve TLS"],
  [/altnames|is not cert's CN/, "its TLS certificate is for another host"],
  [/certificate has expired|certificate is not yet valid/, "its TLS certificate is out of date"],
  [/self.signed|unable to (verify|get)|certificate signature/, "its TLS certificate is not from a trusted authority"],
] as const;

export function toStatus({ code, message }: OrdoError): StatusObject {
  const metadata = new Metadata();
  metadata.set(CODE_TRAILER, code);
  // Trailers that are too large are never sent, and half of a surrogate pair cannot be encoded.
  const details = Buffer.from(message.slice(0, 4000)).toString();
  return { code: status.FAILED_PRECONDITION, details, metadata };
}

/** A call has run out of time. */
export class CallTimeoutError extends OrdoError {
  constructor(address: string) {
    super("UNAVAILABLE", `cannot reach ${address} (no answer in time)`);
  }
}

/** Whether a server of ours has sent this status, which grpc-js or a proxy makes up otherwise. */
export function isServerStatus({ metadata }: StatusObject): boolean {
  return metadata.get(CODE_TRAILER).length > 0;
}

export function fromStatus(address: string, { code, details, metadata }: StatusObject): OrdoError {
  const [ordoCode] = metadata.get(CODE_TRAILER);
  if (typeof ordoCode === "string") return new OrdoError(toErrorCode(ordoCode), details);
  if (code === status.DEADLINE_EXCEEDED) return new CallTimeoutError(address);
  // grpc-js gives this code to a congested connection too, which another attempt can get past.
  if (code === status.RESOURCE_EXHAUSTED && /larger than/.test(details))
    return new OrdoError("LIMIT_EXCEEDED", `a message to or from ${address} is too large (${details})`);
  const reason =
    code === status.UNIMPLEMENTED
      ? "another kind of server listens there"
      : (TLS_PROBLEMS.find(([pattern]) => pattern.test(details))?.[1] ??
        /\bE[A-Z_]{4,}\b/.exec(details)?.[0] ??
        details);
  return new OrdoError("UNAVAILABLE", `cannot reach ${address} (${reason})`);
}
