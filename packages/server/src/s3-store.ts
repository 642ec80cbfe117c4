/** Implements `ObjectStore` on Amazon S3 or a compatible store. The client library is large, so import this on demand. */
import { Readable } from "node:stream";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  S3ServiceException,
} from "@aws-sdk/client-s3";
import type { BucketConfig, ObjectStore, StoredObject } from "@ordomq/broker";
import { messageOf } from "@ordomq/protocol";

const MAX_SOCKETS = 16;
/** A large put has a connection of its own, and credentials come from files or from another service. */
export const BUCKET_DESCRIPTORS = MAX_SOCKETS + 4;
/** An idle connection is closed before the store or a NAT can drop it unnoticed. */
const AGENT = { maxSockets: MAX_SOCKETS, maxTotalSockets: MAX_SOCKETS, timeout: 4000 } as const;
/** A put's time starts again whenever the network has taken this much. */
const PUT_PROGRESS_BYTES = 64 * 1024;
/** A read's time starts again after this much, so that the largest message can cross a slow link. */
const GET_PROGRESS_BYTES = 4 * 1024 * 1024;

export interface BucketTimeouts {
  /** For a read, a deletion or a page of a listing, with the library's retries. */
  readonly callMs: number;
  /** For a put that makes no progress. It is long, since the socket's buffer drains unseen before the reply comes. */
  readonly putIdleMs: number;
}

/** What to check, by the name of the error. */
const CAUSES: Readonly<Record<string, string>> = {
  NoSuchBucket: "there is no such bucket; create it, or correct archiveBucket",
  AccessDenied: "access is denied; the credentials must allow getting, putting, deleting and listing objects",
  InvalidAccessKeyId: "the store does not know the access key",
  SignatureDoesNotMatch: "the secret key is wrong",
  ExpiredToken: "the credentials have expired",
  RequestTimeTooSkewed: "this machine's clock differs too much from the store's",
  PermanentRedirect: "the bucket is in another region; correct archiveRegion",
  AuthorizationHeaderMalformed: "the store rejects the region or the form of the access key; check archiveRegion",
  InvalidObjectState: "the object is in a storage class that cannot be read at once; restore it",
  CredentialsProviderError:
    "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the broker a profile or a role",
};

const IGNORE = (): void => {};

interface Call {
  readonly options: { readonly abortSignal: AbortSignal };
  readonly noteProgress: () => void;
  readonly fail: (error: unknown) => void;
}

/** It makes no request until it is called, so a broker starts while the bucket is down. */
export function openBucket(
  config: BucketConfig,
  timeouts: BucketTimeouts = { callMs: 10_000, putIdleMs: 60_000 },
): S3Store {
  return new S3Store(config, timeouts);
}

export class S3Store implements ObjectStore {
  readonly #client: S3Client;
  readonly #timeouts: BucketTimeouts;
  readonly #calls = new Set<Call>();
  #closed = false;

  constructor({ endpoint, region }: BucketConfig, timeouts: BucketTimeouts) {
    // The notice is about later versions of the library, and its lines would break the JSON of the broker's log.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    this.#timeouts = timeouts;
    this.#client = new S3Client({
      // Most compatible stores have no host name for each bucket, and no regions, but a signature needs one.
      ...(endpoint !== null && { endpoint, forcePathStyle: true, region: process.env.AWS_REGION || "us-east-1" }),
      ...(region !== null && { region }),
      // Many compatible stores reject the library's trailing checksums. Archives have checksums of their own.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      requestHandler: { httpAgent: AGENT, httpsAgent: AGENT, logger: { ...console, warn: IGNORE } },
      // Without a logger, the library writes to the console.
      logger: { debug: IGNORE, info: IGNORE, warn: IGNORE, error: IGNORE },
    });
  }

  /** The library cannot send a stream twice, so a failed put is not retried here. */
  put(url: string, bytes: number, content: AsyncIterable<Buffer>): Promise<void> {
    return this.#call(`write ${url}`, this.#timeouts.putIdleMs, async ({ options, noteProgress, fail }) => {
      const body = Readable.from(piecesOf(content, bytes, noteProgress), { objectMode: false });
      // The library would wait for ever for the rest of a stream that has failed.
      body.on("error", fail);
      options.abortSignal.addEventListener("abort", () => body.destroy());
      await this.#client.send(new PutObjectCommand({ ...locate(url), Body: body, ContentLength: bytes }), options);
    });
  }

  get(url: string, position: number, length: number): Promise<Buffer> {
    return this.#call(`read ${url}`, this.#timeouts.callMs, async ({ options, noteProgress }) => {
      if (length === 0) return Buffer.alloc(0);
      const command = new GetObjectCommand({ ...locate(url), Range: `bytes=${position}-${position + length - 1}` });
      const reply = await this.#client.send(command, options).catch(nullIfAbsent);
      if (!(reply?.Body instanceof Readable)) return Buffer.alloc(0);
      const chunks: Buffer[] = [];
      let [received, noted] = [0, 0];
      for await (const chunk of reply.Body as AsyncIterable<Buffer>) {
        chunks.push(chunk);
        received += chunk.length;
        if (received > length) throw new Error("the store has sent more than the range that was asked for");
        if (received - noted < GET_PROGRESS_BYTES) continue;
        noted = received;
        noteProgress();
      }
      return Buffer.concat(chunks);
    });
  }

  async *list(prefix: string): AsyncIterable<StoredObject> {
    const { Bucket, Key: Prefix } = locate(prefix);
    let token: string | undefined;
    do {
      const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken: token });
      const page = await this.#call(`list ${prefix}`, this.#timeouts.callMs, async ({ options }) => {
        const reply = await this.#client.send(command, options);
        if (reply.IsTruncated === true && (reply.NextContinuationToken || token) === token)
          throw new Error("the store does not say where its listing goes on");
        return reply;
      });
      for (const { Key = "", Size = 0 } of page.Contents ?? [])
        if (Key.startsWith(Prefix)) yield { url: `s3://${Bucket}/${Key}`, bytes: Size };
      token = page.IsTruncated === true ? page.NextContinuationToken : undefined;
    } while (token !== undefined);
  }

  delete(url: string): Promise<void> {
    return this.#call(`delete ${url}`, this.#timeouts.callMs, async ({ options }) => {
      await this.#client.send(new DeleteObjectCommand(locate(url)), options).catch(nullIfAbsent);
    });
  }

  /** Fails every call, now and later, and closes the connections. */
  close(): void {
    this.#closed = true;
    for (const { fail } of this.#calls) fail(new Error("the node is stopping"));
    this.#client.destroy();
  }

  /** The library's own timeouts cover neither the search for credentials nor the sum of its retries. */
  async #call<T>(what: string, timeoutMs: number, run: (call: Call) => Promise<T>): Promise<T> {
    if (this.#closed) throw new Error(`cannot ${what}: the node is stopping`);
    const controller = new AbortController();
    let fail: (error: unknown) => void = IGNORE;
    const failure = new Promise<never>((_resolve, reject) => (fail = reject));
    const timer = setTimeout(() => fail(new Error(`it timed out after ${timeoutMs} ms`)), timeoutMs);
    const noteProgress = (): void => {
      if (this.#calls.has(call)) timer.refresh();
    };
    const call: Call = { options: { abortSignal: controller.signal }, noteProgress, fail };
    this.#calls.add(call);
    try {
      return await Promise.race([run(call), failure]);
    } catch (error) {
      controller.abort();
      // oxlint-disable-next-line preserve-caught-error -- The library's error can hold the signed request, with its token.
      throw new Error(`cannot ${what}: ${explain(error)}`);
    } finally {
      clearTimeout(timer);
      this.#calls.delete(call);
    }
  }
}

function locate(url: string): { Bucket: string; Key: string } {
  const [, Bucket = "", Key = ""] = /^s3:\/\/([^/]+)\/(.*)$/s.exec(url) ?? [];
  return { Bucket, Key };
}

/** The last piece waits for the end of the content, since the store makes the object as soon as it has every byte. */
async function* piecesOf(content: AsyncIterable<Buffer>, bytes: number, onTaken: () => void): AsyncIterable<Buffer> {
  let held: Buffer | null = null;
  let total = 0;
  for await (const chunk of content) {
    total += chunk.length;
    if (total > bytes) break;
    for (let at = 0; at < chunk.length; at += PUT_PROGRESS_BYTES) {
      if (held !== null) yield held;
      onTaken();
      held = chunk.subarray(at, at + PUT_PROGRESS_BYTES);
    }
  }
  if (total !== bytes) throw new Error(`the content does not have ${bytes} bytes`);
  if (held !== null) yield held;
}

function nullIfAbsent(error: unknown): null {
  if (error instanceof S3ServiceException && ["NoSuchKey", "InvalidRange"].includes(error.name)) return null;
  throw error;
}

/** Consumers see this text, so it has nothing of the store's own message, which may name accounts and keys. */
function explain(error: unknown): string {
  if (!(error instanceof Error)) return messageOf(error);
  const cause = CAUSES[error.name];
  if (cause !== undefined) return `${cause} (${error.name})`;
  const { $metadata } = error as Partial<S3ServiceException>;
  const status = $metadata?.httpStatusCode;
  if (error instanceof S3ServiceException) return `the store has answered with HTTP status ${status} (${error.name})`;
  if (status !== undefined) return `the answer, with HTTP status ${status}, is not one of S3; check archiveEndpoint`;
  if (error.message === "Region is missing") return "no region is set; set archiveRegion";
  return "code" in error ? `the connection has failed (${String(error.code)})` : error.message;
}
