/** This module holds the versions of the wire protocol and of the log format, which rolling upgrades depend on. */
import { OrdoError } from "./errors.js";

/** A caller sends this version in the first message of every call. */
export const PROTOCOL_VERSION = 1;
/** A server supports every version from this one up to its own. */
const OLDEST_PROTOCOL_VERSION = 1;

/** The newest log format that this release can apply. A broker group uses a format only once all its members can. */
export const LOG_FORMAT = 8;
/** From this format on, a broker group takes the sends of RocketMQ's classic clients. */
export const CLASSIC_SENDS_FORMAT = 8;

export function checkProtocolVersion(version: number): void {
  if (version >= OLDEST_PROTOCOL_VERSION && version <= PROTOCOL_VERSION) return;
  const problem = `the caller speaks protocol version ${version}, and this server speaks ${PROTOCOL_VERSION}`;
  throw new OrdoError(
    "UNSUPPORTED_VERSION",
    `${problem}; upgrade the ${version > PROTOCOL_VERSION ? "server" : "caller"}`,
  );
}
