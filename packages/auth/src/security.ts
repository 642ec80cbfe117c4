/**
 * This module loads a server's accounts, cluster secrets and certificates, and reloads them when their files change.
 */
import { constants, existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { messageOf } from "@ordomq/protocol";
import { type DialOptions, isLoopback, type PortPolicy, type ServerLog } from "@ordomq/transport";
import type { Accounts } from "./account.js";
import { parseAccounts } from "./accounts-file.js";
import { Authorizer, type AuthorizerRules } from "./authorizer.js";
import { type Certificates, expiryWarnings, type TlsFiles, watchCertificates } from "./certificates.js";
import { type Parsed, SecurityError, WatchedFiles } from "./watched-files.js";

const POLL_INTERVAL_MS = 500;
const EXPIRY_WARNING_INTERVAL_MS = 86_400_000;
const MIN_CLUSTER_SECRET_LENGTH = 16;

export interface SecurityConfig {
  /** Null while access control is off. */
  readonly aclFile: string | null;
  readonly clusterSecretFile: string | null;
  /** The folder that holds the files, unless the conf file names them one by one. */
  readonly secretsDir?: string | undefined;
  readonly tls:
    | (TlsFiles & {
        readonly enforced: boolean;
        readonly enforcedForNodes: boolean;
        readonly needsClientCertificate: boolean;
        /** Whether this server's outbound connections use TLS. */
        readonly dials: boolean;
      })
    | null;
  readonly maxConnections: number;
}

export interface SecurityLog extends ServerLog {
  info(details: object, message: string): void;
}

interface Files {
  readonly accounts: WatchedFiles<Accounts> | null;
  readonly secrets: WatchedFiles<readonly string[]> | null;
  readonly certificates: WatchedFiles<Certificates> | null;
}

export async function readSecurityFiles(config: SecurityConfig): Promise<Files & { warnings: string[] }> {
  const { aclFile, clusterSecretFile, secretsDir, tls } = config;
  if (secretsDir !== undefined && !existsSync(secretsDir))
    throw new SecurityError(`there is no folder ${secretsDir}; "ordo secure" makes it, once for all servers`);
  const files = {
    accounts:
      aclFile === null ? null : await WatchedFiles.open([aclFile], ([text = ""]) => parseAccounts(aclFile, text)),
    secrets:
      clusterSecretFile === null
        ? null
        : await WatchedFiles.open([clusterSecretFile], ([text = ""]) => parseSecrets(clusterSecretFile, text)),
    certificates: tls === null ? null : await watchCertificates(tls),
  };
  const warnings = Object.values(files).flatMap((file) => file?.warnings ?? []);
  for (const path of [aclFile, clusterSecretFile, tls?.keyPath])
    if (path && ((await stat(path)).mode & constants.S_IROTH) !== 0)
      warnings.push(`${path} holds a secret, and its mode lets every user read it; change that with chmod 600`);
  return { ...files, warnings };
}

/** One server's security settings: its authorizer, the policies of its ports, and its outbound credentials. */
export class Security {
  readonly authorizer: Authorizer;
  /** The TLS settings and credentials for calling other servers. */
  readonly dialOptions: DialOptions;
  readonly #config: SecurityConfig;
  readonly #files: Files;
  readonly #log: SecurityLog;
  readonly #expiryTimer: NodeJS.Timeout;
  #pollTimer: NodeJS.Timeout | null;

  private constructor(config: SecurityConfig, files: Files, log: SecurityLog, loopbackOnly: boolean) {
    this.#config = config;
    this.#files = files;
    this.#log = log;
    this.authorizer = new Authorizer(rulesOf(config, files), log, loopbackOnly);
    this.dialOptions = dialOptionsOf(config, files);
    this.#pollTimer = setTimeout(() => void this.#reload(), POLL_INTERVAL_MS).unref();
    this.#expiryTimer = setInterval(() => this.#warnOfExpiry(), EXPIRY_WARNING_INTERVAL_MS).unref();
  }

  /** `hosts` are the addresses that the server listens on. */
  static async open(config: SecurityConfig, hosts: readonly string[], log: SecurityLog): Promise<Security> {
    const { warnings, ...files } = await readSecurityFiles(config);
    for (const warning of warnings) log.warn({}, warning);
    const exposed = hosts.find((host) => !isLoopback(host));
    if (exposed !== undefined && config.aclFile === null) {
      const remedy = 'run "ordo secure", or set bindAddress=127.0.0.1';
      log.warn(
        {},
        `listening on ${exposed} without access control: whoever can connect can read and change everything; ${remedy}`,
      );
    } else if (hosts.length > 0 && config.aclFile === null) {
      log.info({}, 'serving this machine only; for others, see bindAddress, aclEnable and "ordo secure"');
    }
    return new Security(config, files, log, exposed === undefined);
  }

  /** A browser prompts its user when it is asked for a certificate, so an HTTP port asks only if one is required. */
  policyOf(port: "grpc" | "http"): PortPolicy {
    const { tls, maxConnections } = this.#config;
    const { certificates } = this.#files;
    if (tls === null || certificates === null) return { tls: null, maxConnections };
    const asks = port === "grpc" && tls.trustCertPath !== undefined;
    return {
      tls: {
        enforced: tls.enforced,
        certificates: tls.needsClientCertificate ? "required" : asks ? "asked" : "ignored",
        keys: () => certificates.value.keys,
      },
      maxConnections,
    };
  }

  close(): void {
    clearInterval(this.#expiryTimer);
    if (this.#pollTimer !== null) clearTimeout(this.#pollTimer);
    this.#pollTimer = null;
  }

  #warnOfExpiry(): void {
    const { certificates } = this.#files;
    if (certificates === null) return;
    for (const warning of expiryWarnings(certificates.paths[0] ?? "", certificates.value.own))
      this.#log.warn({}, warning);
  }

  async #reload(): Promise<void> {
    const { accounts, secrets, certificates } = this.#files;
    for (const file of [accounts, secrets, certificates]) {
      const changed = await file?.poll().catch((error: unknown) => {
        this.#log.error({}, `${messageOf(error)}; what was loaded before stays in use`);
      });
      if (file === null || changed !== true) continue;
      for (const warning of file.warnings) this.#log.warn({}, warning);
      this.authorizer.notifyChanged();
      this.#log.info({}, `reloaded ${file.paths.join(", ")}`);
    }
    this.#pollTimer?.refresh();
  }
}

function parseSecrets(path: string, text: string): Parsed<readonly string[]> {
  const secrets = text.split("\n").flatMap((line) => line.trim() || []);
  // A comment line would count as a secret, and anyone could guess it.
  if (secrets.every((secret) => secret.length >= MIN_CLUSTER_SECRET_LENGTH && !/^#|\s/.test(secret)))
    return { value: secrets, warnings: [] };
  const rule = `each line must be a secret of at least ${MIN_CLUSTER_SECRET_LENGTH} characters, without spaces or comments`;
  throw new SecurityError(`${path}: ${rule}; 64 random hex digits make a good secret`);
}

function rulesOf({ tls }: SecurityConfig, { accounts, secrets }: Files): AuthorizerRules {
  return {
    get accounts(): Accounts | null {
      return accounts?.value ?? null;
    },
    get clusterSecrets(): readonly string[] {
      return secrets?.value ?? [];
    },
    nodeRequirement:
      tls?.enforcedForNodes !== true ? "nothing" : tls.trustCertPath === undefined ? "tls" : "certificate",
  };
}

function dialOptionsOf({ tls }: SecurityConfig, { accounts, secrets, certificates }: Files): DialOptions {
  return {
    get tls(): DialOptions["tls"] {
      return tls?.dials === true ? (certificates?.value.dialOptions ?? null) : null;
    },
    get login(): DialOptions["login"] {
      const secret = secrets?.value[0];
      return secret === undefined ? null : { accessKey: "", secret, mutual: accounts !== null };
    },
  };
}
