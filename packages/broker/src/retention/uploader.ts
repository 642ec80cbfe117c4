import type { ArchiveManifest } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ArchiveReplica } from "../replication/archives/archive-replica.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  CHUNK_BYTES,
  filesOf,
  type ReadRange,
  verifiedChunks,
  verifyFile,
} from "../storage/archive/archive-files.js";
import type { ObjectStore } from "../storage/archive/object-store.js";
import { asBucketFailure, FolderClaims } from "./folder-claims.js";

/** The bucket is listed at most this many checks apart, and more often after a change. */
const LISTING_INTERVALS = { afterChange: 6, idle: 360 } as const;
/** Each request to a bucket costs money and a round trip, so a whole file is read in large ranges while they come fast. */
const READ_AHEAD = { bytes: 8 * CHUNK_BYTES, fastMs: 1000 } as const;
/** The delay of any further object begins when some of these have been deleted. */
const MAX_DELAYED_OBJECTS = 100_000;

/**
 * Moves archives to the bucket. An upload is read back before the log records it, and only that record lets the replicas
 * delete their data files.
 *
 * Each attempt writes to a folder of its own, named by the leader's term. So a late write cannot replace a verified
 * object, and a leader can tell that an object of its own term or an earlier one will never be recorded.
 *
 * A copy of this broker group may need an object that this one does not. So a deletion waits for many renewals of the
 * claim on the folder, which give the copy time to show itself.
 */
export class Uploader {
  /** The number of objects that the last listing lacked, although the log has recorded their upload. */
  lostObjects = 0;
  readonly claims: FolderClaims;
  readonly #leader: LeaderContext;
  readonly #archives: ArchiveReplica;
  readonly #store: ObjectStore;
  /** For each object that is not needed, the count of renewals at which it may be deleted. */
  #delayed = new Map<string, number>();
  #attempts = 0;
  #listed = { uploaded: 0, attempts: 0, steps: Infinity, nextDeletion: Infinity };

  constructor(leader: LeaderContext, archives: ArchiveReplica, store: ObjectStore) {
    this.#leader = leader;
    this.#archives = archives;
    this.#store = store;
    this.claims = new FolderClaims(leader, archives, store);
  }

  /** The archives that are yet to be uploaded, with their topics. */
  get waiting(): { topic: string; archive: ArchiveManifest }[] {
    return this.#leader.leadership.state.topics
      .all()
      .flatMap(({ topic, archives }) => archives.map((archive) => ({ topic: topic?.name ?? "", archive })))
      .filter(({ archive }) => !this.#archives.isOffloaded(archive));
  }

  get #uploaded(): ArchiveManifest[] {
    const { topics } = this.#leader.leadership.state;
    return topics.all().flatMap(({ archives }) => archives.filter((archive) => this.#archives.isOffloaded(archive)));
  }

  /** Calls must not overlap. */
  async step(): Promise<void> {
    const { leadership } = this.#leader;
    // Without a claim, a copy of this broker group would take the uploads for orphans.
    if (this.claims.exclusiveFolder === null) await this.claims.renewIfDue();
    const folder = this.claims.exclusiveFolder;
    if (folder === null) return;
    let failure: unknown = null;
    // New archives fill the disks, so they do not wait for a whole history to be copied from another folder.
    const waiting = this.waiting.toSorted((a, b) => Number(isInBucket(a.archive)) - Number(isInBucket(b.archive)));
    const { lastArchive } = leadership.state;
    for (const { topic, archive } of waiting) {
      if (folder !== this.claims.exclusiveFolder) return;
      if (leadership.state.topics.get(topic)?.archives.includes(archive) !== true) continue;
      try {
        const isCopy = isInBucket(archive);
        await this.#upload(topic, archive, folder);
        if (isCopy && leadership.state.lastArchive !== lastArchive) break;
      } catch (error) {
        failure = error;
        // An archive that has no intact copy must not hold up the others, but a bucket that fails will fail them all.
        if (!(error instanceof ArchiveUnavailable)) break;
      }
    }
    const { uploaded, attempts, steps, nextDeletion } = this.#listed;
    const hasChanged = uploaded !== this.#uploaded.length || attempts !== this.#attempts;
    this.#listed.steps++;
    const isDue = steps >= (hasChanged ? LISTING_INTERVALS.afterChange : LISTING_INTERVALS.idle);
    if ((isDue || this.claims.renewals >= nextDeletion) && folder === this.claims.exclusiveFolder)
      await this.#removeOrphans(folder).catch((error: unknown) => Promise.reject(failure ?? error));
    if (failure !== null) throw failure;
  }

  async #upload(topic: string, archive: ArchiveManifest, parent: string): Promise<void> {
    const { leadership, context } = this.#leader;
    const { sources } = this.#archives;
    this.#attempts++;
    // A count would repeat, since a node can begin to lead several times in one term.
    const folder = `${parent}/${leadership.term}-${Math.floor(context.random.fraction() * 1e15)}`;
    // The data goes first. If no copy of it is left, each attempt would otherwise leave one more index behind.
    for (const file of filesOf(archive).toReversed()) {
      const url = `${folder}/${file.name}`;
      const ahead = (read: ReadRange): ReadRange => readingAhead(read, file, context.clock);
      await sources.withAny(archive, file, (read) => this.#put(url, file, archive.uploadedTo ? ahead(read) : read));
      const readBack = ahead((position, length) => this.#store.get(url, position, length));
      await verifyFile(file, this.#whileLeading(readBack)).catch(asBucketFailure);
    }
    await leadership.commit({ $case: "markUploaded", value: { topic, name: archive.name, folder } });
    this.#leader.context.log.info({ topic, archive: archive.name, folder }, "an archive is in the bucket");
  }

  /** Throws `ArchiveUnavailable` only if the source is at fault, so that another is tried. */
  async #put(url: string, file: ArchiveFile, read: ReadRange): Promise<void> {
    const chunks = verifiedChunks(file, this.#whileLeading(read));
    let sourceFailure: unknown = null;
    async function* content(): AsyncIterable<Buffer> {
      try {
        yield* chunks;
      } catch (error) {
        throw (sourceFailure = error);
      }
    }
    await this.#store
      .put(url, file.bytes, content())
      .catch((error: unknown) => (sourceFailure === null ? asBucketFailure(error) : Promise.reject(sourceFailure)));
  }

  /** Deletes the objects of archives that are gone, and those of uploads that were never recorded, after the delay. */
  async #removeOrphans(folder: string): Promise<void> {
    const { leadership, context } = this.#leader;
    const listed = { uploaded: this.#uploaded.length, attempts: this.#attempts, steps: 0 };
    const recorded = (): Map<string, number> =>
      new Map(
        this.#uploaded.flatMap((archive) =>
          filesOf(archive).map(({ name, bytes }) => [`${archive.uploadedTo}/${name}`, bytes]),
        ),
      );
    leadership.assertActive();
    const wanted = recorded();
    const found = new Set<string>();
    const delayed = new Map<string, number>();
    let room = MAX_DELAYED_OBJECTS - this.#delayed.size;
    const removeIfDue = async (url: string): Promise<void> => {
      const { renewals, renewalsPerDelay, exclusiveFolder } = this.claims;
      // The next renewal may come at once, so it does not count.
      const due = this.#delayed.get(url) ?? renewals + 1 + renewalsPerDelay;
      if (renewals >= due && folder === exclusiveFolder) await this.#store.delete(url);
      else if (this.#delayed.has(url) || room-- > 0) delayed.set(url, due);
    };
    const sweep = async (): Promise<void> => {
      for await (const { url, bytes } of this.#store.list(`${folder}/`)) {
        leadership.assertActive();
        const [, term] = /^(\d+)-\d+\/[^/]+$/.exec(url.slice(folder.length + 1)) ?? [];
        if (wanted.get(url) === bytes) found.add(url);
        else if (!wanted.has(url) && Number(term) <= leadership.term) await removeIfDue(url);
      }
    };
    await sweep().catch(asBucketFailure);
    // A deposed leader misses the objects that its successor has rightly deleted.
    await leadership.readBarrier();
    const lost = [...recorded().keys()].filter((url) => !found.has(url));
    if (lost.length > this.lostObjects)
      context.log.error(
        { objects: lost.length, first: lost[0] },
        "the bucket has lost objects of archives; restore them",
      );
    this.lostObjects = lost.length;
    this.#delayed = delayed;
    this.#listed = { ...listed, nextDeletion: [...delayed.values()].reduce((a, b) => Math.min(a, b), Infinity) };
  }

  #whileLeading(read: ReadRange): ReadRange {
    return async (position, length) => {
      this.#leader.leadership.assertActive();
      return read(position, length);
    };
  }
}

function isInBucket({ uploadedTo }: ArchiveManifest): boolean {
  return uploadedTo !== "";
}

/** The caller must read the file from its start, in order. */
function readingAhead(read: ReadRange, file: ArchiveFile, clock: Clock): ReadRange {
  let ahead: Buffer = Buffer.alloc(0);
  let rangeBytes = CHUNK_BYTES;
  return async (position, length) => {
    if (ahead.length === 0) {
      const startMs = clock.now();
      ahead = await read(position, Math.min(rangeBytes, file.bytes - position));
      rangeBytes = clock.now() - startMs < READ_AHEAD.fastMs ? Math.min(2 * rangeBytes, READ_AHEAD.bytes) : CHUNK_BYTES;
    }
    const chunk = ahead.subarray(0, length);
    ahead = ahead.subarray(length);
    return chunk;
  };
}
