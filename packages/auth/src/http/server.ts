import { createServer, type IncomingMessage } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { type OrdoError, toOrdoError } from "@ordomq/protocol";
import { type Endpoint, Port, type PortPolicy, type ServerConnection, type ServerLog } from "@ordomq/transport";
import type { Context, Hono } from "hono";

interface HttpEnvironment {
  Bindings: { readonly connection: ServerConnection; readonly target: string };
}

export type HttpApp = Hono<HttpEnvironment>;
export type HttpContext = Context<HttpEnvironment>;

const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 30_000, connectionsCheckingInterval: 2000 } as const;
/** This bounds HTTP pipelining, in which a caller sends requests without reading the responses. */
const MAX_REQUESTS_PER_CONNECTION = 16;
const IDLE_MS = 120_000;

/** An HTTP server for a Hono app, with TLS and connection limits. It rejects cross-site requests that change state. */
export class HttpServer {
  readonly #http = createServer(TIMEOUTS);
  readonly #port: Port;
  readonly #inFlight = new WeakMap<object, number>();

  constructor(app: HttpApp, policy: PortPolicy, log: ServerLog) {
    this.#port = new Port(policy, "http/1.1", log, (socket) => void this.#http.emit("connection", socket.resume()));
    const answer = getRequestListener(
      (request, { incoming }) => {
        const connection = this.#connectionOf(incoming.socket);
        if (connection instanceof Error)
          return Response.json({ message: connection.code, detail: connection.message }, { status: 403 });
        if (request.method !== "GET" && request.method !== "HEAD" && isCrossSite(request))
          return Response.json(
            { message: "FORBIDDEN", detail: "cross-site requests may not change anything" },
            { status: 403 },
          );
        return app.fetch(request, { connection, target: incoming.url ?? "" });
      },
      { overrideGlobalObjects: false },
    );
    this.#http.setTimeout(IDLE_MS).on("request", (request, response) => {
      const { socket } = request;
      const count = (change: number): number =>
        this.#inFlight.set(socket, (this.#inFlight.get(socket) ?? 0) + change).get(socket) ?? 0;
      if (count(1) > MAX_REQUESTS_PER_CONNECTION) return void socket.destroy();
      response.once("close", () => count(-1)).setHeader("x-content-type-options", "nosniff");
      const connection = this.#connectionOf(socket);
      if (!(connection instanceof Error)) response.once("close", connection.beginCall(false));
      void answer(request, response);
    });
  }

  async listen(endpoint: Endpoint, setting: string): Promise<number> {
    const port = await this.#port.listen(endpoint, setting);
    // Node starts to enforce the timeouts on this event.
    this.#http.emit("listening");
    return port;
  }

  close(): Promise<void> {
    this.#http.close();
    return this.#port.close();
  }

  #connectionOf(socket: IncomingMessage["socket"]): ServerConnection | OrdoError {
    try {
      return this.#port.connectionOf(socket);
    } catch (error) {
      return toOrdoError(error);
    }
  }
}

/** Browsers send headers that name a request's origin. Other programs send none, and are not cross-site. */
function isCrossSite({ headers }: Request): boolean {
  const [site, origin] = [headers.get("sec-fetch-site"), headers.get("origin")];
  if (site !== null) return site !== "same-origin" && site !== "none";
  return origin !== null && origin.replace(/^https?:\/\//, "") !== headers.get("host");
}
