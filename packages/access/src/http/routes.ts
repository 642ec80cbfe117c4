/** This module registers HTTP routes behind the authorizer, with Basic and Digest authentication. */
import { bareHost, isLoopback, OrdoError, sameSecret, toOrdoError } from "@ordomq/protocol";
import { Hono } from "hono";
import type { Gate, Identity } from "../gate.js";
import { ACCOUNT, ADMIN } from "../needs.js";
import { type Claim, Digests } from "./digest.js";
import type { HttpApp, HttpContext } from "./server.js";

type Handler = (c: HttpContext) => Promise<Response> | Response;

/** The kind of a route determines its HTTP method and who may call it. */
export interface Routes {
  readonly app: HttpApp;
  /** A GET route that anyone may call. It must reveal nothing but the server's health. */
  probe(paths: string[], handle: Handler): void;
  /** A GET route that any account may call. */
  view(paths: string[], handle: Handler): void;
  /** A POST route for admins. While access control is off, only this machine may call it. */
  change(paths: string[], handle: Handler): void;
}

class StaleDigest extends OrdoError {}

export function guardedRoutes(gate: Gate): Routes {
  const app: HttpApp = new Hono();
  const digests = new Digests();
  const route = (method: "GET" | "POST", paths: string[], handle: Handler): void => {
    app.on(method, paths, handle);
    for (const path of paths) app.all(path, (c) => c.json({ message: "METHOD_NOT_ALLOWED" }, 405, { allow: method }));
  };
  const guard =
    (changes: boolean, handle: Handler): Handler =>
    (c): Promise<Response> | Response => {
      try {
        if (changes && !gate.enabled && !isLocal(c))
          throw new OrdoError("PERMISSION_DENIED", "without access control, changes are taken from loopback only");
        if (gate.local && !gate.enabled && !hasLocalHost(c))
          throw new OrdoError(
            "PERMISSION_DENIED",
            "this server is for its own machine; call it as localhost or by address",
          );
        gate.pass(c.env.visitor, gate.enabled ? identify(c, gate, digests) : null).check([changes ? ADMIN : ACCOUNT]);
      } catch (error) {
        return refuse(c, toOrdoError(error), digests);
      }
      return handle(c);
    };
  app.notFound((c) => c.json({ message: "NOT_FOUND" }, 404));
  return {
    app,
    probe: (paths, handle): void => route("GET", paths, handle),
    view: (paths, handle): void => route("GET", paths, guard(false, handle)),
    change: (paths, handle): void => route("POST", paths, guard(true, handle)),
  };
}

/**
 * Detects DNS rebinding: a web page whose name resolves to this machine also calls from loopback, but under that name.
 */
function hasLocalHost({ req }: HttpContext): boolean {
  return isLoopback(bareHost(new URL(req.url).hostname));
}

/** Whether the request comes from this machine. A local proxy also calls from loopback, but on behalf of others. */
export function isLocal(c: HttpContext): boolean {
  const { env, req } = c;
  const proxied = ["forwarded", "x-forwarded-for", "x-real-ip"].some((name) => req.header(name) !== undefined);
  return isLoopback(env.visitor.socket.remoteAddress ?? "") && hasLocalHost(c) && !proxied;
}

/** Basic authentication sends the secret itself, so it needs TLS or loopback. */
function mayUseBasic({ env: { visitor } }: HttpContext): boolean {
  return visitor.secure || isLoopback(visitor.socket.remoteAddress ?? "");
}

function identify(c: HttpContext, gate: Gate, digests: Digests): Identity | null {
  const [, scheme = "", rest = ""] = /^(basic|digest) +(.*)$/i.exec(c.req.header("authorization") ?? "") ?? [];
  if (scheme === "") return null;
  const basic = scheme.toLowerCase() === "basic";
  if (basic && !mayUseBasic(c))
    throw new OrdoError("UNAUTHENTICATED", "Basic needs TLS; use Digest, and change the secret key that was sent");
  const { accessKey, proves, spend } = basic ? basicClaim(rest) : digests.claimOf(rest, c.req.method, c.env.target);
  if (accessKey === "") return null;
  const identity = gate.identify(c.env.visitor, accessKey, proves);
  if (!spend()) throw new StaleDigest("UNAUTHENTICATED", "this Digest answer is too old, or has been used");
  return identity;
}

function basicClaim(encoded: string): Claim {
  const [accessKey = "", ...parts] = Buffer.from(encoded, "base64").toString().split(":");
  return { accessKey, proves: (secret) => sameSecret(secret, parts.join(":")), spend: () => true };
}

function refuse(c: HttpContext, error: OrdoError, digests: Digests): Response {
  const body = { message: error.code, detail: error.message };
  if (error.code !== "UNAUTHENTICATED") return c.json(body, error.code === "PERMISSION_DENIED" ? 403 : 503);
  const challenges = [
    digests.challenge(error instanceof StaleDigest),
    ...(mayUseBasic(c) ? ['Basic realm="OrdoMQ"'] : []),
  ];
  return c.json(body, 401, { "www-authenticate": challenges });
}
