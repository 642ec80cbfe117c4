/**
 * This module creates whichever of a cluster's secrets are missing, and keeps those that exist. The certificate
 * authority is created after the cluster secret and the accounts file. So if the authority exists and one of those two
 * files does not, the file was lost: an interrupted first run cannot leave that state.
 */
import { createPrivateKey, randomBytes, X509Certificate } from "node:crypto";
import { basename, dirname, join, resolve } from "node:path";
import { coversHost, parseAccounts } from "@ordomq/auth";
import { SECRET_FILES } from "@ordomq/conf";
import { CliError } from "@ordomq/terminal";
import { isSeq, parseDocument } from "yaml";
import { PrivateFolder } from "./private-folder.js";
import type { Reporter } from "./reporter.js";
import { hostsOf, issue, newAuthority, newKey } from "./x509.js";

const {
  aclFile: ACCOUNTS,
  clusterSecretFile: CLUSTER_SECRET,
  "tls.server.certPath": CERTIFICATE,
  "tls.server.keyPath": KEY,
  "tls.server.trustCertPath": TRUSTED,
} = SECRET_FILES;
const AUTHORITY = "authority.pem";
const ADMIN_VARIABLES = "admin.env";
const RENEW_WITHIN_MS = 365 * 86_400_000;

export interface SecretsRequest {
  readonly hosts: readonly string[];
  readonly nameServers: readonly string[];
  readonly renew: boolean;
}

export interface SecretsSummary {
  readonly serversFolder: string;
  readonly operatorFolder: string;
  readonly hosts: readonly string[];
  readonly validTo: Date;
  /** True if a file that servers read has been written. */
  readonly changed: boolean;
  /** The path of a shell script that exports the admin's credentials. */
  readonly adminVariables: string;
}

export class ClusterSecrets {
  /** This folder is copied to every server. */
  readonly servers: PrivateFolder;
  /** This folder stays with the operator. It holds the authority's key and the admin's credentials. */
  readonly operator: PrivateFolder;

  constructor(secretsDir: string, reporter: Reporter) {
    this.servers = new PrivateFolder(secretsDir, reporter);
    this.operator = new PrivateFolder(join(dirname(secretsDir), `operator-${basename(resolve(secretsDir))}`), reporter);
  }

  get exist(): boolean {
    return this.operator.has(AUTHORITY);
  }

  async make({ hosts, nameServers, renew }: SecretsRequest): Promise<SecretsSummary> {
    const { servers, operator } = this;
    this.#rejectPartialSecrets();
    const before = await this.#readServerFiles();
    const admin = await this.#ensureAdmin();
    await servers.ensure(CLUSTER_SECRET, () => `${randomBytes(32).toString("hex")}\n`);
    const authority = await operator.ensure(AUTHORITY, newAuthority);
    const issuer = parseOrExplain(
      operator.pathOf(AUTHORITY),
      () => (createPrivateKey(authority), certificateIn(authority)),
    );
    await servers.ensure(TRUSTED, () => issuer.toString());
    const trusted = await servers.read(TRUSTED);
    if (!trusted.replaceAll(/\s/g, "").includes(issuer.raw.toString("base64")))
      throw new CliError(`${servers.pathOf(TRUSTED)} does not hold the authority in ${operator.pathOf(AUTHORITY)}`);
    await operator.ensure(TRUSTED, () => trusted);
    const certificate = await this.#ensureCertificate(authority, hosts, renew);
    const variables = {
      ORDO_ACCESS_KEY: admin.accessKey,
      ORDO_SECRET_KEY: admin.secretKey,
      ORDO_TLS_CA: resolve(operator.pathOf(TRUSTED)),
      ...(nameServers.length > 0 ? { NAMESRV_ADDR: nameServers.join(";") } : {}),
    };
    const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${shellQuote(value)}\n`);
    if (admin.isNew || !operator.has(ADMIN_VARIABLES)) await operator.write(ADMIN_VARIABLES, exports.join(""));
    return {
      serversFolder: servers.path,
      operatorFolder: operator.path,
      hosts: hostsOf(certificate),
      validTo: new Date(certificateIn(certificate).validTo),
      changed: before !== (await this.#readServerFiles()),
      adminVariables: operator.pathOf(ADMIN_VARIABLES),
    };
  }

  /**
   * Throws if only some of the secrets exist, because regenerated ones would not match those that running servers have.
   */
  #rejectPartialSecrets(): void {
    const { servers, operator } = this;
    const alternative = "or make the secrets of a new cluster with another --dir";
    const lost = [CLUSTER_SECRET, ACCOUNTS].find((name) => !servers.has(name));
    if (this.exist && lost !== undefined)
      throw new CliError(`${servers.pathOf(lost)} is missing; copy it back from a server, ${alternative}`);
    if (!this.exist && [TRUSTED, CERTIFICATE].some((name) => servers.has(name))) {
      const problem = `${servers.path} holds certificates, but their authority, ${operator.pathOf(AUTHORITY)}, is missing`;
      throw new CliError(`${problem}; run this where they were made, ${alternative}`);
    }
  }

  async #readServerFiles(): Promise<string> {
    const names = Object.values(SECRET_FILES).filter((name) => this.servers.has(name));
    return (await Promise.all(names.map((name) => this.servers.read(name)))).join();
  }

  async #ensureAdmin(): Promise<{ accessKey: string; secretKey: string; isNew: boolean }> {
    const path = this.servers.pathOf(ACCOUNTS);
    const text = this.servers.has(ACCOUNTS) ? await this.servers.read(ACCOUNTS) : "accounts: []\n";
    const { value: accounts } = parseAccounts(path, text);
    const known = [...accounts.values()].find(({ admin }) => admin);
    if (known !== undefined) return { ...known, isNew: false };
    const admin = { accessKey: "admin", secretKey: randomBytes(24).toString("hex"), admin: "true" };
    const document = parseDocument(text, { schema: "failsafe" });
    const list = document.get("accounts");
    if (accounts.has(admin.accessKey) || document.errors.length > 0 || !isSeq(list))
      throw new CliError(`${path} has no account with "admin: true", and one cannot be added to it; add one`);
    list.flow = false;
    list.add(document.createNode(admin));
    await this.servers.write(ACCOUNTS, document.toString({ lineWidth: 0 }));
    return { ...admin, isNew: true };
  }

  /** Reissues the certificate if needed. The private key never changes, so a server never reads a mismatched pair. */
  async #ensureCertificate(authority: string, hosts: readonly string[], renew: boolean): Promise<string> {
    const { servers } = this;
    const key = await servers.ensure(KEY, newKey);
    const privateKey = parseOrExplain(servers.pathOf(KEY), () => createPrivateKey(key));
    const issuer = certificateIn(authority);
    if (Date.parse(issuer.validTo) < Date.now())
      throw new CliError(`${this.operator.pathOf(AUTHORITY)} expired on ${issuer.validTo}; replace the authority`);
    let names = hosts;
    if (servers.has(CERTIFICATE)) {
      const text = await servers.read(CERTIFICATE);
      const old = parseOrExplain(servers.pathOf(CERTIFICATE), () => certificateIn(text));
      const added = hosts.filter((host) => !coversHost(old, host));
      const validLongEnough = Date.parse(old.validTo) > Date.now() + RENEW_WITHIN_MS;
      const matchesAuthorityAndKey = old.verify(issuer.publicKey) && old.checkPrivateKey(privateKey);
      if (added.length === 0 && validLongEnough && matchesAuthorityAndKey && !renew) return text;
      names = [...hostsOf(text), ...added];
    }
    const certificate = await issue(authority, key, names);
    await servers.write(CERTIFICATE, certificate);
    return certificate;
  }
}

function certificateIn(text: string): X509Certificate {
  return new X509Certificate(text);
}

function parseOrExplain<T>(path: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new CliError(`${path} is corrupt or encrypted; restore a valid copy`, { cause });
  }
}

function shellQuote(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}
