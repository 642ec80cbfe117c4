/** This module authenticates callers and checks their permissions, for every gRPC call and HTTP route. */
import { OrdoError } from "@ordomq/protocol";
import { type ServerConnection, type ServerLog, ThrottledLogger } from "@ordomq/transport";
import { type Accounts, missingPermission } from "./account.js";
import type { Permission } from "./permissions.js";

/** Who a caller has proved to be. An identity becomes invalid when its secret is removed from the files. */
export interface Identity {
  /** The access key is empty for a node of the cluster. */
  readonly accessKey: string;
  readonly secret: string;
}

/** The authorizer reads these rules again for every check, so reloaded files take effect at once. */
export interface AuthorizerRules {
  /** Null while access control is off. */
  readonly accounts: Accounts | null;
  readonly clusterSecrets: readonly string[];
  readonly nodeRequirement: "nothing" | "tls" | "certificate";
}

/** One caller, whose permissions can be checked. */
export interface Principal {
  readonly accessKey: string | null;
  allows(permission: Permission): boolean;
  /** Returns and logs the error for the first permission that the caller lacks, or returns null. */
  denial(permissions: readonly Permission[]): OrdoError | null;
  /** Throws the denial, if there is one. Otherwise it marks the connection as authenticated. */
  check(permissions: readonly Permission[]): void;
}

const NO_CREDENTIALS = "access control is on, and the caller has given no credentials";
/** An unknown access key and a wrong secret get the same message, so that nobody can learn which access keys exist. */
const WRONG_CREDENTIALS = "the access key is unknown, or the secret key is wrong";
const WRONG_CLUSTER_SECRET = "the caller does not know the cluster secret (clusterSecretFile)";

export class Authorizer {
  /** Whether the server listens only on loopback. */
  readonly loopbackOnly: boolean;
  readonly #rules: AuthorizerRules;
  readonly #throttledLog: ThrottledLogger;
  readonly #watchers = new Set<() => void>();

  constructor(rules: AuthorizerRules, log: ServerLog, loopbackOnly: boolean) {
    this.loopbackOnly = loopbackOnly;
    this.#rules = rules;
    this.#throttledLog = new ThrottledLogger(log);
  }

  get enabled(): boolean {
    return this.#rules.accounts !== null;
  }

  /**
   * Returns null if no secrets are configured for this kind of caller. Throws unless `verify` accepts a secret of that
   * access key.
   */
  authenticate(connection: ServerConnection, accessKey: string, verify: (secret: string) => boolean): Identity | null {
    const secrets = this.#secretsOf(accessKey);
    if (secrets === null) return null;
    // Rejecting an unknown access key must take as long as rejecting a wrong secret.
    if (secrets.length === 0) verify(accessKey);
    const secret = secrets.find(verify);
    if (secret !== undefined) return { accessKey, secret };
    const error = new OrdoError("UNAUTHENTICATED", accessKey === "" ? WRONG_CLUSTER_SECRET : WRONG_CREDENTIALS);
    // An unknown access key is not logged, because it may be a secret in the wrong field.
    this.#logDenial(connection, error, secrets.length > 0 && accessKey !== "" ? `account ${accessKey}` : "a caller");
    throw error;
  }

  principal(connection: ServerConnection, identity: Identity | null): Principal {
    const denial = (permissions: readonly Permission[]): OrdoError | null => {
      for (const permission of permissions) {
        const error = this.#evaluate(connection, identity, permission);
        if (error === null) continue;
        this.#logDenial(connection, error, "a caller");
        return error;
      }
      return null;
    };
    return {
      accessKey: identity?.accessKey ?? null,
      allows: (permission): boolean => this.#evaluate(connection, identity, permission) === null,
      denial,
      check: (permissions): void => {
        const error = denial(permissions);
        if (error !== null) throw error;
        if (permissions.length === 0 || !connection.unauthenticated) return;
        connection.markAuthenticated(
          identity?.accessKey === "" || permissions.some(({ kind }) => kind === "node") ? "node" : "client",
        );
      },
    };
  }

  /** Calls `watcher` whenever the rules have changed. Returns a function that unsubscribes it. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return (): void => void this.#watchers.delete(watcher);
  }

  notifyChanged(): void {
    for (const watcher of this.#watchers) watcher();
  }

  #secretsOf(accessKey: string): readonly string[] | null {
    const { accounts, clusterSecrets } = this.#rules;
    if (accessKey === "") return clusterSecrets.length > 0 || accounts !== null ? clusterSecrets : null;
    if (accounts === null) return null;
    const account = accounts.get(accessKey);
    return account === undefined ? [] : [account.secretKey];
  }

  #evaluate(connection: ServerConnection, identity: Identity | null, permission: Permission): OrdoError | null {
    const { accounts, clusterSecrets, nodeRequirement } = this.#rules;
    const isNode = identity?.accessKey === "";
    if ((isNode || permission.kind === "node") && nodeRequirement !== "nothing") {
      if (!connection.secure) return new OrdoError("UNAUTHENTICATED", "a node must call over TLS (tls.peer.mode)");
      if (nodeRequirement === "certificate" && !connection.hasTrustedCertificate)
        return new OrdoError(
          "UNAUTHENTICATED",
          "a node must present a certificate from an authority in tls.server.trustCertPath",
        );
    }
    if (accounts === null) return null;
    if (identity === null) return new OrdoError("UNAUTHENTICATED", NO_CREDENTIALS);
    if (isNode)
      return clusterSecrets.includes(identity.secret) ? null : new OrdoError("UNAUTHENTICATED", WRONG_CLUSTER_SECRET);
    const account = accounts.get(identity.accessKey);
    if (account?.secretKey !== identity.secret) return new OrdoError("UNAUTHENTICATED", WRONG_CREDENTIALS);
    const missing = missingPermission(account, permission);
    return missing === null ? null : new OrdoError("PERMISSION_DENIED", `account ${account.accessKey} ${missing}`);
  }

  #logDenial({ peer }: ServerConnection, { message }: OrdoError, who: string): void {
    this.#throttledLog.warn({ client: peer }, `refused ${who}: ${message}`);
  }
}
