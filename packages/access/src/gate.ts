/** This module authenticates callers and checks their permissions, for every gRPC call and HTTP route. */
import { Complaints, OrdoError, type ServerLog, type Visitor } from "@ordomq/protocol";
import { type Accounts, lackOf } from "./account.js";
import type { Need } from "./needs.js";

/** Who a caller has proved to be. An identity becomes invalid when its secret is removed from the files. */
export interface Identity {
  /** The access key is empty for a node of the cluster. */
  readonly accessKey: string;
  readonly secret: string;
}

/** The authorizer reads these rules again for every check, so reloaded files take effect at once. */
export interface GateRules {
  /** Null while access control is off. */
  readonly accounts: Accounts | null;
  readonly clusterSecrets: readonly string[];
  readonly nodesNeed: "nothing" | "tls" | "certificate";
}

/** One caller, whose permissions can be checked. */
export interface Pass {
  readonly accessKey: string | null;
  allows(need: Need): boolean;
  /** Returns and logs the error for the first permission that the caller lacks, or returns null. */
  objection(needs: readonly Need[]): OrdoError | null;
  /** Throws the denial, if there is one. Otherwise it marks the connection as authenticated. */
  check(needs: readonly Need[]): void;
}

const NO_CREDENTIALS = "access control is on, and the caller has given no credentials";
/** Both cases get the same message, so that nobody can learn which access keys exist. */
const WRONG_CREDENTIALS = "the access key is unknown, or the secret key is wrong";
const WRONG_CLUSTER_SECRET = "the caller does not know the cluster secret (clusterSecretFile)";

export class Gate {
  /** Whether the server listens only on loopback. */
  readonly local: boolean;
  readonly #rules: GateRules;
  readonly #complaints: Complaints;
  readonly #watchers = new Set<() => void>();

  constructor(rules: GateRules, log: ServerLog, local: boolean) {
    this.local = local;
    this.#rules = rules;
    this.#complaints = new Complaints(log);
  }

  get enabled(): boolean {
    return this.#rules.accounts !== null;
  }

  /**
   * Returns null if no secrets are configured for this kind of caller. Throws unless `verify` accepts a secret of that
   * access key.
   */
  identify(visitor: Visitor, accessKey: string, proves: (secret: string) => boolean): Identity | null {
    const secrets = this.#secretsOf(accessKey);
    if (secrets === null) return null;
    // An unknown access key must take as long as a known one.
    if (secrets.length === 0) proves(accessKey);
    const secret = secrets.find(proves);
    if (secret !== undefined) return { accessKey, secret };
    const error = new OrdoError("UNAUTHENTICATED", accessKey === "" ? WRONG_CLUSTER_SECRET : WRONG_CREDENTIALS);
    // An unknown access key is not logged, because it may be a secret in the wrong field.
    this.#complain(visitor, error, secrets.length > 0 && accessKey !== "" ? `account ${accessKey}` : "a caller");
    throw error;
  }

  pass(visitor: Visitor, identity: Identity | null): Pass {
    const objection = (needs: readonly Need[]): OrdoError | null => {
      for (const need of needs) {
        const error = this.#judge(visitor, identity, need);
        if (error === null) continue;
        this.#complain(visitor, error, "a caller");
        return error;
      }
      return null;
    };
    return {
      accessKey: identity?.accessKey ?? null,
      allows: (need): boolean => this.#judge(visitor, identity, need) === null,
      objection,
      check: (needs): void => {
        const error = objection(needs);
        if (error !== null) throw error;
        if (needs.length === 0 || !visitor.stranger) return;
        visitor.settle(identity?.accessKey === "" || needs.some(({ kind }) => kind === "node") ? "node" : "client");
      },
    };
  }

  /** Calls `watcher` whenever the rules have changed. Returns a function that unsubscribes it. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return (): void => void this.#watchers.delete(watcher);
  }

  announceChange(): void {
    for (const watcher of this.#watchers) watcher();
  }

  #secretsOf(accessKey: string): readonly string[] | null {
    const { accounts, clusterSecrets } = this.#rules;
    if (accessKey === "") return clusterSecrets.length > 0 || accounts !== null ? clusterSecrets : null;
    if (accounts === null) return null;
    const account = accounts.get(accessKey);
    return account === undefined ? [] : [account.secretKey];
  }

  #judge(visitor: Visitor, identity: Identity | null, need: Need): OrdoError | null {
    const { accounts, clusterSecrets, nodesNeed } = this.#rules;
    const isNode = identity?.accessKey === "";
    if ((isNode || need.kind === "node") && nodesNeed !== "nothing") {
      if (!visitor.secure) return new OrdoError("UNAUTHENTICATED", "a node must call over TLS (tls.peer.mode)");
      if (nodesNeed === "certificate" && !visitor.certified)
        return new OrdoError(
          "UNAUTHENTICATED",
          "a node must show a certificate from an authority in tls.server.trustCertPath",
        );
    }
    if (accounts === null) return null;
    if (identity === null) return new OrdoError("UNAUTHENTICATED", NO_CREDENTIALS);
    if (isNode)
      return clusterSecrets.includes(identity.secret) ? null : new OrdoError("UNAUTHENTICATED", WRONG_CLUSTER_SECRET);
    const account = accounts.get(identity.accessKey);
    if (account?.secretKey !== identity.secret) return new OrdoError("UNAUTHENTICATED", WRONG_CREDENTIALS);
    const lack = lackOf(account, need);
    return lack === null ? null : new OrdoError("PERMISSION_DENIED", `account ${account.accessKey} ${lack}`);
  }

  #complain({ peer }: Visitor, { message }: OrdoError, who: string): void {
    this.#complaints.make({ client: peer }, `refused ${who}: ${message}`);
  }
}
