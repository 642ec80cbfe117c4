/** This module registers HTTP routes behind the authorizer, with Basic and Digest authentication. */
import { OrdoError, secretsEqual, toOrdoError } from "@ordomq/protocol";
import { isLoopback, stripBrackets } from "@ordomq/transport";
import { Hono } from "hono";
import type { Authorizer, Identity } from "../authorizer.js";
import { ACCOUNT, ADMIN } from "../permissions.js";
import { DigestAuth, type HttpCredentials } from "./digest.js";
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

export function authorizedRoutes(authorizer: Authorizer): Routes {
  const app: HttpApp = new Hono();
  const digestAuth = new DigestAuth();
  const route = (method: "GET" | "POST", paths: string[], handle: Handler): void => {
    app.on(method, paths, handle);
    for (const path of paths) app.all(path, (c) => c.json({ message: "METHOD_NOT_ALLOWED" }, 405, { allow: method }));
  };
  const guard =
    (changesState: boolean, handle: Handler): Handler =>
    (c): Promise<Response> | Response => {
      try {
        if (changesState && !authorizer.enabled && !isLocal(c))
          throw new OrdoError("PERMISSION_DENIED", "without access control, changes are accepted only from loopback");
        if (authorizer.loopbackOnly && !authorizer.enabled && !hasLocalHost(c))
          throw new OrdoError(
            "PERMISSION_DENIED",
            "this server accepts only local requests; use localhost or a loopback address as the host",
          );
        authorizer
          .principal(c.env.connection, authorizer.enabled ? authenticate(c, authorizer, digestAuth) : null)
          .check([changesState ? ADMIN : ACCOUNT]);
      } catch (error) {
        return errorResponse(c, toOrdoError(error), digestAuth);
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
 * Whether the request is addressed to a loopback host. This guards against DNS rebinding: a web page whose domain
 * resolves to this machine also calls from loopback, but with its domain in the Host header.
 */
function hasLocalHost({ req }: HttpContext): boolean {
  return isLoopback(stripBrackets(new URL(req.url).hostname));
}

/** Whether the request comes from this machine. A local proxy also calls from loopback, but on behalf of others. */
export function isLocal(c: HttpContext): boolean {
  const { env, req } = c;
  const proxied = ["forwarded", "x-forwarded-for", "x-real-ip"].some((name) => req.header(name) !== undefined);
  return isLoopback(env.connection.socket.remoteAddress ?? "") && hasLocalHost(c) && !proxied;
}

/** Basic authentication sends the secret itself, so it needs TLS or loopback. */
function mayUseBasic({ env: { connection } }: HttpContext): boolean {
  return connection.secure || isLoopback(connection.socket.remoteAddress ?? "");
}

function authenticate(c: HttpContext, authorizer: Authorizer, digestAuth: DigestAuth): Identity | null {
  const [, scheme = "", rest = ""] = /^(basic|digest) +(.*)$/i.exec(c.req.header("authorization") ?? "") ?? [];
  if (scheme === "") return null;
  const basic = scheme.toLowerCase() === "basic";
  if (basic && !mayUseBasic(c))
    throw new OrdoError("UNAUTHENTICATED", "Basic needs TLS; use Digest, and change the secret key that was sent");
  const { accessKey, verify, markUsed } = basic
    ? basicCredentials(rest)
    : digestAuth.parseCredentials(rest, c.req.method, c.env.target);
  if (accessKey === "") return null;
  const identity = authorizer.authenticate(c.env.connection, accessKey, verify);
  if (!markUsed()) throw new StaleDigest("UNAUTHENTICATED", "this Digest response has expired or has been used before");
  return identity;
}

function basicCredentials(encoded: string): HttpCredentials {
  const [accessKey = "", ...parts] = Buffer.from(encoded, "base64").toString().split(":");
  return { accessKey, verify: (secret) => secretsEqual(secret, parts.join(":")), markUsed: () => true };
}

function errorResponse(c: HttpContext, error: OrdoError, digestAuth: DigestAuth): Response {
  const body = { message: error.code, detail: error.message };
  if (error.code !== "UNAUTHENTICATED") return c.json(body, error.code === "PERMISSION_DENIED" ? 403 : 503);
  const challenges = [
    digestAuth.challenge(error instanceof StaleDigest),
    ...(mayUseBasic(c) ? ['Basic realm="OrdoMQ"'] : []),
  ];
  return c.json(body, 401, { "www-authenticate": challenges });
}
