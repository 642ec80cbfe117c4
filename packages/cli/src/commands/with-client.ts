/** This module connects a command to a cluster, using the flags for name servers, TLS and credentials. */
import { readFile } from "node:fs/promises";
import { type Client, connect, type ConnectOptions } from "@ordomq/client";
import { cannotRead, CliError } from "@ordomq/terminal";

export interface TlsFlags {
  readonly tls?: boolean;
  readonly tlsCa?: string | undefined;
  readonly tlsCert?: string | undefined;
  readonly tlsKey?: string | undefined;
}

interface CredentialFlags extends TlsFlags {
  readonly accessKey?: string | undefined;
  readonly secretKeyFile?: string | undefined;
}

export interface ClientOptions extends CredentialFlags {
  readonly namesrvAddr: readonly string[];
}

export async function withClient<T>(options: ClientOptions, use: (client: Client) => Promise<T>): Promise<T> {
  const credentials = await credentialsOf(options);
  const client = await connect({ nameServers: options.namesrvAddr, connectTimeoutMs: 2000, ...credentials });
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}

/**
 * No flag takes the secret key itself, since every user of a machine can see a command line. `prefix` begins
 * the names of the flags.
 */
export async function credentialsOf(
  options: CredentialFlags,
  prefix: "" | "source-" = "",
): Promise<Pick<ConnectOptions, "accessKey" | "secretKey" | "tls">> {
  const { accessKey, secretKeyFile } = options;
  const tls = await tlsOf(options, prefix);
  const variables = `ORDO_${prefix.toUpperCase().replace("-", "_")}`;
  if (!accessKey) {
    if (secretKeyFile === undefined) return { tls };
    throw new CliError(`--${prefix}secret-key-file needs --${prefix}access-key or ${variables}ACCESS_KEY`);
  }
  const secretKey = (await textOf(secretKeyFile))?.trim() ?? process.env[`${variables}SECRET_KEY`];
  if (!secretKey)
    throw new CliError(
      `an access key needs its secret key, in ${variables}SECRET_KEY or in the file of --${prefix}secret-key-file`,
    );
  return { tls, accessKey, secretKey };
}

export async function tlsOf(
  { tls, tlsCa, tlsCert, tlsKey }: TlsFlags,
  prefix: string = "",
): Promise<ConnectOptions["tls"]> {
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    throw new CliError(`--${prefix}tls-cert and --${prefix}tls-key go together`);
  if (tlsCa === undefined && tlsCert === undefined) return tls;
  return { ca: await textOf(tlsCa), cert: await textOf(tlsCert), key: await textOf(tlsKey) };
}

async function textOf(path: string | undefined): Promise<string | undefined> {
  return path === undefined
    ? undefined
    : readFile(path, "utf8").catch((cause: unknown) => Promise.reject(cannotRead(path, cause)));
}
