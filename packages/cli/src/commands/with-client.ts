import { type Client, connect } from "@ordomq/client";

export interface ClientOptions {
  readonly namesrvAddr: readonly string[];
}

export async function withClient<T>({ namesrvAddr }: ClientOptions, use: (client: Client) => Promise<T>): Promise<T> {
  const client = await connect({ nameServers: namesrvAddr, connectTimeoutMs: 2000 });
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}
