import { checkProtocolVersion, OrdoError, type RequestHeader } from "@ordomq/protocol";

/**
 * Throws unless the caller speaks a supported version and names this broker group. The caller may be using an address
 * that used to belong to another broker group.
 */
export function checkHeader(header: RequestHeader | undefined, brokerName: string): void {
  checkProtocolVersion(header?.protocolVersion ?? 0);
  if (header?.brokerName !== brokerName) throw new OrdoError("NOT_LEADER", `this node belongs to ${brokerName}`);
}
