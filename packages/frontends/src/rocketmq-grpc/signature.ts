/**
 * Verifies the signature in a RocketMQ call's `authorization` header. The signature covers only the time, so whoever
 * has seen one can use it again.
 */
import { createHmac } from "node:crypto";
import type { Authorizer, Identity } from "@ordomq/auth";
import { OrdoError, secretsEqual } from "@ordomq/protocol";
import type { ServerConnection } from "@ordomq/transport";
import { type Call, dialectOf } from "./caller.js";
import { Code, type Status } from "./schema.js";

/** Most clients write their local time and call it UTC. */
const CLOCK_SLACK_MS = 24 * 3_600_000;

export function authenticate(
  authorizer: Authorizer,
  connection: ServerConnection,
  header: (name: string) => string,
  wallNowMs: number,
): Identity | null {
  const authorization = authorizer.enabled ? header("authorization") : "";
  // The Go client follows the key with a region and a service.
  const accessKey = /\bCredential=([^\s,/]+)/.exec(authorization)?.[1];
  if (accessKey === undefined) return null;
  const signature = /\bSignature=(\w+)/.exec(authorization)?.[1]?.toLowerCase() ?? "";
  const time = header("x-mq-date-time");
  const identity = authorizer.authenticate(connection, accessKey, (secret) =>
    secretsEqual(signature, createHmac("sha1", secret).update(time).digest("hex")),
  );
  const signedAtMs = Date.parse(time.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/, "$1-$2-$3T$4:$5:$6Z"));
  if (Math.abs(wallNowMs - signedAtMs) <= CLOCK_SLACK_MS) return identity;
  throw new OrdoError("UNAUTHENTICATED", "the signed x-mq-date-time is not within a day of this server's clock");
}

export function isUnauthenticatedNodeJsClient(error: unknown, call: Call): error is OrdoError {
  return error instanceof OrdoError && error.code === "UNAUTHENTICATED" && dialectOf(call) !== "standard";
}

/**
 * The status that Node applications get from RocketMQ for wrong credentials. The message has RocketMQ's phrases for
 * both an unknown key and a wrong signature, so it does not reveal which access keys exist.
 */
export function wrongSignatureStatus({ message }: OrdoError): Status {
  const known = "Username is not matched, or Check signature failed for accessKey";
  return { code: Code.FORBIDDEN, message: `${message} (in RocketMQ's words: ${known})` };
}
