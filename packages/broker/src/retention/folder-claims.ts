import { messageOf, OrdoError } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ArchiveReplica } from "../replication/archives/archive-replica.js";
import { formatOf } from "../state/command.js";
import type { ObjectStore } from "../storage/archive/object-store.js";

const CLAIM_EVERY_MS = 600_000;
/** However short the delay of deletions is, it spans this many claims. */
const MIN_CLAIMS_PER_DELAY = 4;
/** This is more than the log remembers, so a listing that is cut short has an unknown claim. */
const MAX_LISTED_CLAIMS = 1000;

/**
 * Finds out whether another broker group uses this one's folder in the bucket, as a plain copy of its stores does.
 *
 * A claim is a random token, which the leader commits to the log and only then puts in the folder. So a claim that the
 * log does not know comes from another log. Nobody deletes such a claim, and it shows even after its writer has stopped.
 * A broker group that finds one leaves a claim of its own for the other to find, and moves to a new folder.
 */
export class FolderClaims {
  /** The number of times that this leader has found no unknown claim. It stands still while the bucket is down. */
  renewals = 0;
  /** The folder that the last renewal found no unknown claim in, or null. */
  exclusiveFolder: string | null = null;
  /** This many renewals take at least `archiveDeleteDelay`. */
  readonly renewalsPerDelay: number;
  readonly #leader: LeaderContext;
  readonly #archives: ArchiveReplica;
  readonly #store: ObjectStore;
  readonly #everyMs: number;
  #dueAtMs = -Infinity;
  #renewal: Promise<void> | null = null;

  constructor(leader: LeaderContext, archives: ArchiveReplica, store: ObjectStore) {
    const { deleteDelayMs, checkEveryMs } = leader.context.config.retention;
    this.#leader = leader;
    this.#archives = archives;
    this.#store = store;
    this.#everyMs = Math.max(checkEveryMs, Math.min(CLAIM_EVERY_MS, deleteDelayMs / MIN_CLAIMS_PER_DELAY));
    this.renewalsPerDelay = Math.max(MIN_CLAIMS_PER_DELAY, Math.ceil(deleteDelayMs / this.#everyMs));
  }

  /** Calls that overlap share one renewal. */
  async renewIfDue(): Promise<void> {
    const { leadership, context } = this.#leader;
    if (context.clock.now() < this.#dueAtMs || leadership.state.format < formatOf("claimFolder")) return;
    await (this.#renewal ??= this.#renew().finally(() => (this.#renewal = null)));
  }

  async #renew(): Promise<void> {
    const { leadership, context } = this.#leader;
    const folder = this.#archives.bucketFolder ?? "";
    const prefix = `${folder}/claims/`;
    const found = await this.#list(prefix).catch(asBucketFailure);
    // A deposed leader does not know the claims of its successor.
    await leadership.readBarrier();
    const known = leadership.state.bucketFolder.claims;
    const unknown = found.find((token) => !known.includes(token));
    if (unknown !== undefined) this.exclusiveFolder = null;

    // The log forgets old claims, so it gets a new one only once the bucket has caught up with it.
    const last = known.at(-1);
    if (last !== undefined && !found.includes(last)) await this.#put(prefix + last);
    // The last claim stays until the next renewal, so that a listing that overlaps this one still finds a claim.
    const outdated = unknown === undefined ? known.slice(0, -1) : [];
    for (const old of outdated.filter((each) => found.includes(each)))
      // A leader uploads nothing before its first claim, so a bucket that refuses deletions must not prevent that one.
      await this.#store.delete(prefix + old).catch(this.exclusiveFolder === null ? (): void => {} : asBucketFailure);
    const token = context.random.id();
    await leadership.commit({ $case: "claimFolder", value: { token, moves: false } });
    await this.#put(prefix + token);

    if (unknown === undefined) {
      this.renewals++;
      this.exclusiveFolder = folder;
      this.#dueAtMs = context.clock.now() + this.#everyMs;
      return;
    }
    await leadership.commit({ $case: "claimFolder", value: { token, moves: true } });
    context.log.warn(
      { claim: prefix + unknown, from: folder, to: this.#archives.bucketFolder },
      "a copy of this broker group has used its folder in the bucket, so the archives move to a new folder",
    );
  }

  async #list(prefix: string): Promise<string[]> {
    const tokens: string[] = [];
    for await (const { url } of this.#store.list(prefix)) {
      // Some stores list the folder itself.
      if (url !== prefix && tokens.push(url.slice(prefix.length)) === MAX_LISTED_CLAIMS) break;
    }
    return tokens;
  }

  /** Brokers never read the content. It tells an operator where the other broker group runs. */
  async #put(url: string): Promise<void> {
    const text = Buffer.from(`${this.#leader.context.config.advertisedAddress}\n`);
    async function* content(): AsyncIterable<Buffer> {
      yield text;
    }
    await this.#store.put(url, text.length, content()).catch(asBucketFailure);
  }
}

export function asBucketFailure(cause: unknown): never {
  throw new OrdoError("UNAVAILABLE", `the bucket has failed: ${messageOf(cause)}`, { cause });
}
