/** This module connects a command to a cluster, using the flags for name servers, TLS and credentials. */
import { readFile } from "node:fs/promises";
import { Client, type ConnectOptions, dialOptionsOf } from "@ordomq/client";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { cannotRead, CliError } from "@ordomq/terminal";
import { type DialOptions, GrpcNetwork } from "@ordomq/transport";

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
  return withClientOn(options.namesrvAddr, dialOptionsOf(await credentialsOf(options)), use);
}

export async function withClientOn<T>(
  nameServers: readonly string[],
  dialOptions: DialOptions,
  use: (client: Client) => Promise<T>,
): Promise<T> {
  const environment = { clock: systemClock, random: systemRandomness, network: new GrpcNetwork(dialOptions) };
  const client = await Client.open({ nameServers, connectTimeoutMs: 2000 }, environment);
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}

/** No flag takes the secret key itself, since every user of a machine can see a command line. */
export async function credentialsOf(
  options: ClientOptions,
): Promise<Pick<ConnectOptions, "accessKey" | "secretKey" | "tls">> {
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
