import { randomBytes } from "node:crypto";
import { type Client, connect, type ConnectOptions } from "@ordomq/client";
import { OrdoError } from "@ordomq/protocol";
import { TimeSeriesCache } from "./time-series.js";

const CONNECT_TIMEOUT_MS = 2000;
const MAX_SESSIONS = 100;
const SESSION_MS = 8 * 3_600_000;

/** One user's window on the cluster. All that it shows was read with that user's rights. */
export interface Session {
  /** Null on a cluster without access control. */
  readonly account: string | null;
  readonly client: Client;
  readonly timeSeries: TimeSeriesCache;
}

type Credentials = Required<Pick<ConnectOptions, "accessKey" | "secretKey">>;

export class SessionStore {
  readonly #cluster: ConnectOptions;
  /** By token, oldest first. */
  readonly #sessions = new Map<string, { readonly viewer: Session; readonly expiry: NodeJS.Timeout }>();
  #anonymous: Promise<Session> | null = null;
  #closed = false;

  constructor(cluster: ConnectOptions) {
    this.#cluster = { ...cluster, connectTimeoutMs: CONNECT_TIMEOUT_MS };
  }

  /** Without a session, it is the cluster that says whether one is needed. */
  async of(token: string | undefined): Promise<Session> {
    const session = this.#sessions.get(token ?? "");
    if (session !== undefined) return session.viewer;
    this.#anonymous ??= this.#open(null).catch((error: unknown) => {
      this.#anonymous = null;
      throw error;
    });
    return this.#anonymous;
  }

  async signIn(keys: Credentials): Promise<string> {
    // A cluster without access control takes any keys, and such a session would get round the rule for loopback.
    const anonymous = await this.#open(null).catch((error: unknown) => {
      if (error instanceof OrdoError && error.code === "UNAUTHENTICATED") return null;
      throw error;
    });
    if (anonymous !== null) {
      await closeSession(anonymous);
      throw new OrdoError("INVALID_ARGUMENT", "this cluster has no access control, so there is nothing to sign in to");
    }
    const viewer = await this.#open(keys);
    const [oldest] = this.#sessions.keys();
    if (this.#sessions.size >= MAX_SESSIONS) void this.signOut(oldest);
    const token = randomBytes(32).toString("base64url");
    this.#sessions.set(token, { viewer, expiry: setTimeout(() => void this.signOut(token), SESSION_MS) });
    return token;
  }

  async signOut(token: string = ""): Promise<void> {
    const session = this.#sessions.get(token);
    if (session === undefined) return;
    this.#sessions.delete(token);
    clearTimeout(session.expiry);
    await closeSession(session.viewer);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([
      this.#anonymous?.then(closeSession, () => {}),
      ...[...this.#sessions.keys()].map((token) => this.signOut(token)),
    ]);
  }

  async #open(keys: Credentials | null): Promise<Session> {
    const client = await connect({ ...this.#cluster, ...keys });
    if (!this.#closed) return { account: keys?.accessKey ?? null, client, timeSeries: new TimeSeriesCache() };
    await client.close();
    throw new OrdoError("CLOSED", "the console is stopping");
  }
}

async function closeSession({ client, timeSeries }: Session): Promise<void> {
  timeSeries.close();
  await client.close().catch(() => {});
}
