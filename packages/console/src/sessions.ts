/**
 * This module keeps the sessions of the console's users. Each session has its own SDK client, logged in as that user.
 */
import { randomBytes } from "node:crypto";
import { type Client, connect, type ConnectOptions } from "@ordomq/client";
import { OrdoError } from "@ordomq/protocol";
import { LRUCache } from "lru-cache";
import { TimeSeriesCache } from "./time-series.js";

const CONNECT_TIMEOUT_MS = 2000;
const MAX_SESSIONS = 100;
const SESSION_MS = 8 * 3_600_000;

/** Sessions share no data, so everything that a user sees was read with that user's permissions. */
export interface Session {
  /** The access key, or null on a cluster without access control. */
  readonly account: string | null;
  readonly client: Client;
  readonly timeSeries: TimeSeriesCache;
}

type Credentials = Required<Pick<ConnectOptions, "accessKey" | "secretKey">>;

export class SessionStore {
  readonly #cluster: ConnectOptions;
  readonly #connect: typeof connect;
  /** Sessions are read with `peek`, so both the expiry and the eviction order count from the sign-in. */
  readonly #byToken = new LRUCache<string, Session>({
    max: MAX_SESSIONS,
    ttl: SESSION_MS,
    ttlAutopurge: true,
    dispose: (session, _token, reason): void => {
      // `signOut` closes a deleted session itself, so that it can wait for the client to close.
      if (reason !== "delete") void closeSession(session);
    },
  });
  #anonymous: Promise<Session> | null = null;
  #closed = false;

  constructor(cluster: ConnectOptions, connectClient: typeof connect = connect) {
    this.#cluster = { ...cluster, connectTimeoutMs: CONNECT_TIMEOUT_MS };
    this.#connect = connectClient;
  }

  /**
   * Without a valid token, the caller gets the shared anonymous session, which a cluster with access control refuses.
   */
  async of(token: string | undefined): Promise<Session> {
    const session = this.#byToken.peek(token ?? "");
    if (session !== undefined) return session;
    this.#anonymous ??= this.#open(null).catch((error: unknown) => {
      this.#anonymous = null;
      throw error;
    });
    return this.#anonymous;
  }

  /** Returns the bearer token of a new session. */
  async signIn(credentials: Credentials): Promise<string> {
    // A cluster without access control accepts any keys, and such a session would bypass the loopback-only rule.
    const anonymous = await this.#open(null).catch((error: unknown) => {
      if (error instanceof OrdoError && error.code === "UNAUTHENTICATED") return null;
      throw error;
    });
    if (anonymous !== null) {
      await closeSession(anonymous);
      throw new OrdoError("INVALID_ARGUMENT", "this cluster has no access control, so there is nothing to sign in to");
    }
    const token = randomBytes(32).toString("base64url");
    this.#byToken.set(token, await this.#open(credentials));
    return token;
  }

  async signOut(token: string = ""): Promise<void> {
    const session = this.#byToken.peek(token);
    if (session === undefined) return;
    this.#byToken.delete(token);
    await closeSession(session);
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#byToken.purgeStale();
    await Promise.all([
      this.#anonymous?.then(closeSession, () => {}),
      ...[...this.#byToken.keys()].map((token) => this.signOut(token)),
    ]);
  }

  async #open(credentials: Credentials | null): Promise<Session> {
    const client = await this.#connect({ ...this.#cluster, ...credentials });
    if (!this.#closed) return { account: credentials?.accessKey ?? null, client, timeSeries: new TimeSeriesCache() };
    await client.close();
    throw new OrdoError("CLOSED", "the console is stopping");
  }
}

async function closeSession({ client, timeSeries }: Session): Promise<void> {
  timeSeries.close();
  await client.close().catch(() => {});
}
