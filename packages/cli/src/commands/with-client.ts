/** This module connects a command to a cluster, using the flags for name servers, TLS and credentials. */
import { readFile } from "node:fs/promises";
import { type Client, connect, type ConnectOptions } from "@ordomq/client";
import { cannotRead, CliError } from "@ordomq/terminal";

export interface TlsFlags {
  readonly tls?: boolean;
  readonly tlsCa?: string;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

export interface ClientOptions extends TlsFlags {
  readonly namesrvAddr: readonly string[];
  readonly accessKey?: string;
  readonly secretKeyFile?: string;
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

/** No flag takes the secret key itself, since every user of a machine can see a command line. */
async function credentialsOf(options: ClientOptions): Promise<Pick<ConnectOptions, "accessKey" | "secretKey" | "tls">> {
  const { accessKey, secretKeyFile } = options;
  const tls = await tlsOf(options);
  if (!accessKey) {
    if (secretKeyFile === undefined) return { tls };
    throw new CliError("--secret-key-file needs --access-key or ORDO_ACCESS_KEY");
  }
  const secretKey = (await textOf(secretKeyFile))?.trim() ?? process.env.ORDO_SECRET_KEY;
  if (!secretKey)
    throw new CliError("an access key needs its secret key, in ORDO_SECRET_KEY or in the file of --secret-key-file");
  return { tls, accessKey, secretKey };
}

export async function tlsOf({ tls, tlsCa, tlsCert, tlsKey }: TlsFlags): Promise<ConnectOptions["tls"]> {
  if ((tlsCert === undefined) !== (tlsKey === undefined)) throw new CliError("--tls-cert and --tls-key go together");
  if (tlsCa === undefined && tlsCert === undefined) return tls;
  return { ca: await textOf(tlsCa), cert: await textOf(tlsCert), key: await textOf(tlsKey) };
}

async function textOf(path: string | undefined): Promise<string | undefined> {
  return path === undefined
    ? undefined
    : readFile(path, "utf8").catch((cause: unknown) => Promise.reject(cannotRead(path, cause)));
}
