/** This module defines the console's HTTP routes, with their security headers, access checks and error responses. */
import { isIP } from "node:net";
import { type HttpApp, type HttpContext, isLocal, type SecurityLog } from "@ordomq/auth";
import { type ErrorCode, OrdoError, quoted, toOrdoError } from "@ordomq/protocol";
import { isLoopback, stripBrackets } from "@ordomq/transport";
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { z } from "zod";
import { ACTIONS } from "./api/actions.js";
import { type ApiCall, argumentsOf } from "./api/call.js";
import { VIEWS } from "./api/views.js";
import type { Asset } from "./assets.js";
import type { Session, SessionStore } from "./sessions.js";

export interface AccessPolicy {
  /** The host names that browsers may use for the console, besides localhost and IP addresses. */
  readonly publicHosts: readonly string[];
  /** If true, callers beyond loopback need neither an account nor HTTPS. */
  readonly allowRemote: boolean;
}

const MAX_BODY_BYTES = 1024 * 1024;
const MAX_CALLS = 256;
const HEADERS = {
  "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
} as const;
const STATUSES: Readonly<Partial<Record<ErrorCode, 401 | 403 | 429 | 500 | 503>>> = {
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  LIMIT_EXCEEDED: 429,
  INTERNAL: 500,
  UNAVAILABLE: 503,
  DEADLINE_EXCEEDED: 503,
  NAME_SERVER_UNREACHABLE: 503,
};

const keysSchema = z.object({ accessKey: z.string().min(1), secretKey: z.string().min(1) });

/**
 * Sessions use a bearer token and not a cookie, because browsers would also send a cookie to the host's other ports.
 */
export function consoleApp(
  sessions: SessionStore,
  assets: readonly Asset[],
  policy: AccessPolicy,
  log: SecurityLog,
): HttpApp {
  const app: HttpApp = new Hono();
  const trusted = (c: HttpContext): boolean => policy.allowRemote || isLocal(c);
  const sessionOf = async (c: HttpContext): Promise<Session> => {
    const session = await sessions.of(tokenOf(c));
    if (session.account === null && !trusted(c)) {
      const remedy = "set aclEnable=true on the cluster, or start the console with --allow-remote";
      throw new OrdoError("PERMISSION_DENIED", `without access control, the console serves loopback only; ${remedy}`);
    }
    c.env.connection.markAuthenticated("client");
    return session;
  };
  let calls = 0;

  app.get("/healthz", (c) => c.text("OK"));
  app.use(async (c, next) => {
    for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
    checkHost(new URL(c.req.url).hostname, policy);
    if (calls >= MAX_CALLS) throw new OrdoError("LIMIT_EXCEEDED", `the console serves ${MAX_CALLS} requests at once`);
    calls++;
    await next().finally(() => calls--);
  });
  for (const { path, type, text } of assets) app.get(path, (c) => c.body(text, 200, { "content-type": type }));
  for (const [name, view] of Object.entries<ApiCall<unknown, unknown>>(VIEWS))
    app.get(`/api/${name}`, async (c) => c.json(await view.run(await sessionOf(c), c.req.query())));

  const post = (name: string, handle: (c: HttpContext, input: unknown) => Promise<unknown>): void => {
    const onError = (): never => {
      throw new OrdoError("MESSAGE_TOO_LARGE", `the console takes requests of up to ${MAX_BODY_BYTES} bytes`);
    };
    app.post(`/api/${name}`, bodyLimit({ maxSize: MAX_BODY_BYTES, onError }), async (c) =>
      c.json((await handle(c, await c.req.json<unknown>().catch(() => null))) ?? {}),
    );
  };
  for (const [name, action] of Object.entries<ApiCall<unknown, unknown>>(ACTIONS)) {
    post(name, async (c, input) => {
      const session = await sessionOf(c);
      const logAs = (message: string): void => {
        const { topic, group, brokerName } = z.looseObject({}).parse(input);
        log.info(
          { action: name, account: session.account, client: c.env.connection.peer, topic, group, brokerName },
          message,
        );
      };
      const result = await action.run(session, input).catch((error: unknown) => {
        if (toOrdoError(error).outcome === "unknown") logAs("perhaps changed");
        throw error;
      });
      logAs("changed");
      return result;
    });
  }
  post("signIn", async (c, input) => {
    if (!c.env.connection.secure && !trusted(c))
      throw new OrdoError(
        "PERMISSION_DENIED",
        "signing in from another machine needs HTTPS; start the console with --cert and --key",
      );
    return { token: await sessions.signIn(argumentsOf(keysSchema, input)) };
  });
  post("signOut", (c) => sessions.signOut(tokenOf(c)));

  app.notFound((c) => c.json({ code: "NOT_FOUND", message: "there is no such page" }, 404));
  app.onError((error, c) => {
    if (!(error instanceof OrdoError)) log.error({ err: error }, "a request failed");
    const { code, message, outcome } = toOrdoError(error);
    return c.json({ code, message, outcome }, STATUSES[code] ?? 400);
  });
  return app;
}

function tokenOf({ req }: HttpContext): string | undefined {
  return /^Bearer (.+)$/.exec(req.header("authorization") ?? "")?.[1];
}

/**
 * Guards against DNS rebinding: another site can point its name at this server, and its pages would then count as
 * same-origin.
 */
function checkHost(hostname: string, { publicHosts }: AccessPolicy): void {
  const host = stripBrackets(hostname);
  if (isLoopback(host) || isIP(host) !== 0 || publicHosts.some((each) => each.toLowerCase() === host)) return;
  throw new OrdoError(
    "PERMISSION_DENIED",
    `the console does not accept the host name ${quoted(host)}; add it with --public-host`,
  );
}
