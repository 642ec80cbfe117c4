import type { ObjectStore, StoredObject } from "@ordomq/broker";
import type { VirtualNetwork } from "./network.js";
import type { Process } from "./process.js";

export type BucketOperation = "put" | "get" | "list" | "delete";

export interface BucketFault {
  /**
   * - `down`: a call fails at once.
   * - `slow`: a call takes `ms` longer, or times out.
   * - `hang`: a call fails when it times out.
   * - `wrongReads`: a read returns a changed byte, or too few bytes.
   * - `wrongPuts`: a put succeeds, but stores a changed byte, or too few bytes.
   * - `lateEffect`: a put or a delete fails, and takes effect `ms` later, even if its process has died.
   */
  readonly kind: "down" | "slow" | "hang" | "wrongReads" | "wrongPuts" | "lateEffect";
  readonly ms?: number;
  /** The chance that it strikes a call. By default, it strikes every one. */
  readonly chance?: number;
  /** It strikes only the calls that this accepts. */
  readonly only?: (call: BucketCall) => boolean;
}

export interface BucketCall {
  /** The name of the calling process. */
  readonly caller: string;
  readonly operation: BucketOperation;
  readonly url: string;
}

const TIMEOUT_MS = 10_000;
const DEFAULT_FAULT_MS = 2000;
/** Pages are short, so that a listing spans other calls, as that of a large bucket does. */
const PAGE_OBJECTS = 10;

/** Simulates an object store, with any number of buckets. */
export class MemoryBucket {
  /** The objects, by URL. */
  readonly objects = new Map<string, Buffer>();
  /** A fault lasts until it is removed. */
  readonly faults = new Set<BucketFault>();
  readonly calls: Record<BucketOperation, number> = { put: 0, get: 0, list: 0, delete: 0 };
  /** How long a request takes, and how long its reply takes. */
  latencyMs = 5;
  /** Called just before a put or a delete takes effect. */
  onChange: ((call: BucketCall) => void) | null = null;
  readonly #network: VirtualNetwork;

  constructor(network: VirtualNetwork) {
    this.#network = network;
  }

  /** The URLs of the archives' files, without the claims on their folders. */
  get archiveUrls(): string[] {
    return [...this.objects.keys()].filter((url) => !url.includes("/claims/"));
  }

  /** The calls of a process that dies never end, but a request that it has sent still takes effect. */
  clientOf(process: Process): ObjectStore {
    const call = <T>(operation: BucketOperation, url: string, effect: (faults: BucketFault[]) => T): Promise<T> =>
      this.#call(process, { caller: process.name, operation, url }, effect);
    const keysAfter = (prefix: string, after: string): StoredObject[] =>
      [...this.objects]
        .filter(([url]) => url.startsWith(prefix) && url > after)
        .map(([url, { length }]) => ({ url, bytes: length }))
        .toSorted((a, b) => (a.url < b.url ? -1 : 1));
    return {
      put: async (url, bytes, content): Promise<void> => {
        const chunks: Buffer[] = [];
        for await (const chunk of content) chunks.push(chunk);
        const object = Buffer.concat(chunks);
        if (object.length !== bytes) throw new Error(`${url} was given ${object.length} bytes instead of ${bytes}`);
        await call("put", url, (faults) => this.objects.set(url, this.#copy(object, find(faults, "wrongPuts"))));
      },
      get: (url, position, length): Promise<Buffer> =>
        call("get", url, (faults) => {
          const object = this.objects.get(url) ?? Buffer.alloc(0);
          return this.#copy(object.subarray(position, position + length), find(faults, "wrongReads"));
        }),
      async *list(prefix): AsyncIterable<StoredObject> {
        for (let after: string | undefined = ""; after !== undefined;) {
          const start: string = after;
          const page: StoredObject[] = await call("list", prefix, () =>
            keysAfter(prefix, start).slice(0, PAGE_OBJECTS),
          );
          yield* page;
          after = page[PAGE_OBJECTS - 1]?.url;
        }
      },
      delete: (url): Promise<void> => call("delete", url, () => void this.objects.delete(url)),
    };
  }

  #call<T>(process: Process, call: BucketCall, effect: (faults: BucketFault[]) => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!process.alive) return;
      this.calls[call.operation]++;
      const faults = [...this.faults].filter(
        ({ only, chance }) => (only?.(call) ?? true) && (chance === undefined || this.#network.random() < chance),
      );
      const fail = (ms: number, problem: string): void => void process.later(ms, () => reject(new Error(problem)));
      const isChange = call.operation === "put" || call.operation === "delete";
      const apply = (): T => {
        if (isChange) this.onChange?.(call);
        return effect(faults);
      };
      const slowMs = faults.reduce((sum, { kind, ms = DEFAULT_FAULT_MS }) => sum + (kind === "slow" ? ms : 0), 0);
      const late = isChange ? find(faults, "lateEffect") : undefined;
      if (find(faults, "down")) return fail(this.latencyMs, "the connection was refused");
      if (find(faults, "hang") || slowMs >= TIMEOUT_MS) return fail(TIMEOUT_MS, `no reply came in ${TIMEOUT_MS} ms`);
      if (late) {
        this.#network.schedule(this.latencyMs + slowMs + (late.ms ?? DEFAULT_FAULT_MS), apply);
        return fail(this.latencyMs + slowMs, "the connection was reset");
      }
      this.#network.schedule(this.latencyMs + slowMs, () => {
        const result = apply();
        process.later(this.latencyMs, () => resolve(result));
      });
    });
  }

  #copy(bytes: Buffer, fault: BucketFault | undefined): Buffer {
    const copy = Buffer.from(bytes);
    if (fault === undefined || copy.length === 0) return copy;
    const at = Math.floor(this.#network.random() * copy.length);
    if (this.#network.random() < 0.25) return copy.subarray(0, at);
    copy.writeUInt8(copy.readUInt8(at) ^ 0x40, at);
    return copy;
  }
}

function find(faults: readonly BucketFault[], kind: BucketFault["kind"]): BucketFault | undefined {
  return faults.find((fault) => fault.kind === kind);
}
