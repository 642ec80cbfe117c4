/** Gives a run of `ordo chaos` a folder of its own in the bucket of an S3 server that the user has started. */
import { randomUUID } from "node:crypto";
import type { BucketConfig, ObjectStore } from "@ordomq/broker";
import { messageOf } from "@ordomq/protocol";
import { CliError } from "@ordomq/terminal";

export type OpenBucket = (config: BucketConfig) => Promise<ObjectStore & { close(): void }>;

/** The proxies forward plain TCP on loopback, and a run must not put a shared server under faults and load. */
const ADDRESS = /^http:\/\/127\.0\.0\.1:(?<port>[1-9]\d{0,4})\/(?<bucket>[a-z\d][a-z\d._-]{1,61}[a-z\d])\/?$/;

export class ChaosBucket {
  /** The value of the brokers' `archiveBucket`. */
  readonly url: string;
  readonly port: number;
  /** It reaches the server without a proxy. */
  readonly store: Awaited<ReturnType<OpenBucket>>;

  private constructor(url: string, port: number, store: ChaosBucket["store"]) {
    this.url = url;
    this.port = port;
    this.store = store;
  }

  /** Fails unless the bucket can be listed. */
  static async open(address: string, openBucket: OpenBucket): Promise<ChaosBucket> {
    const { port, bucket } = ADDRESS.exec(address)?.groups ?? {};
    if (port === undefined || Number(port) > 65_535)
      throw new CliError("--bucket must name a bucket of an S3 server on loopback, like http://127.0.0.1:8333/chaos");
    // The client library would otherwise search for credentials, on the network too.
    if (!process.env.AWS_ACCESS_KEY_ID || !process.env.AWS_SECRET_ACCESS_KEY)
      throw new CliError("--bucket needs the server's credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    const url = `s3://${bucket}/chaos-${randomUUID()}`;
    const store = await openBucket({ url, endpoint: `http://127.0.0.1:${port}`, region: null });
    const opened = new ChaosBucket(url, Number(port), store);
    await opened.empty().catch((cause: unknown) => {
      store.close();
      throw cause;
    });
    return opened;
  }

  /** Deletes every object of the run. */
  async empty(): Promise<void> {
    try {
      for await (const { url } of this.store.list(`${this.url}/`)) await this.store.delete(url);
    } catch (cause) {
      throw new CliError(`the bucket cannot be used: ${messageOf(cause)}`);
    }
  }
}
