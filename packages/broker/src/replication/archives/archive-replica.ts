import {
  type ArchiveBytes,
  type ArchiveManifest,
  type ArchiveRange,
  invalid,
  OrdoError,
  PeerDefinition,
  type StageArchivesRequest,
  type StagingProgress,
} from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";
import { Condition } from "@ordomq/runtime";
import type { Router } from "@ordomq/transport";
import type { NodeContext } from "../../node-context.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  CHUNK_BYTES,
  dataFileOf,
  filesOf,
  indexFileOf,
  numberOfFile,
  type ReadRange,
  verifiedChunks,
} from "../../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../../storage/archive/archive-folder.js";
import { ArchiveReader } from "../../storage/archive/archive-reader.js";
import type { ObjectStore } from "../../storage/archive/object-store.js";
import type { Applier } from "../applier.js";
import type { DiskMonitor } from "../disk-monitor.js";
import type { Peers } from "../peers/peers.js";
import { ArchiveScrubber } from "./archive-scrubber.js";
import { ArchiveSources } from "./archive-sources.js";

const RETRY_MS = { first: 200, most: 10_000 } as const;
/** A file that a deposed leader has left is found once this node has applied a later term, which wakes nothing. */
const LEFTOVER_CHECK_MS = 5000;
const STAGING_WAIT_MS = 1000;

export interface ArchiveParts {
  readonly folder: ArchiveFolder;
  readonly objectStore: ObjectStore | null;
  readonly applier: Applier;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
}

interface Wanted {
  readonly archive: ArchiveManifest;
  readonly file: ArchiveFile;
}

/**
 * Keeps this node's archives in step with the manifests in its state. It copies the files that are missing or damaged,
 * from the other members or the bucket, and deletes those that no topic has or will get.
 */
export class ArchiveReplica {
  readonly folder: ArchiveFolder;
  readonly objectStore: ObjectStore | null;
  readonly sources: ArchiveSources;
  readonly reader: ArchiveReader;
  readonly #context: NodeContext;
  readonly #parts: ArchiveParts;
  readonly #changed: Condition;
  readonly #scrubber: ArchiveScrubber;
  /** A damaged file stays until a good copy replaces it, since the rest of it can still be read. */
  readonly #damaged = new Set<string>();
  /** What the leader has asked this node to copy before it commits the manifests. */
  #staged: Pick<StageArchivesRequest, "leaderId" | "archives"> = { leaderId: "", archives: [] };
  #copying = { name: "", bytes: 0 };
  #lastProblem = "";
  #isDue = true;
  #stopped = false;

  constructor(context: NodeContext, parts: ArchiveParts) {
    const { folder, objectStore, peers } = parts;
    const onDamaged = (file: ArchiveFile, problem: string): void => this.#onDamaged(file, problem);
    this.folder = folder;
    this.objectStore = objectStore;
    this.sources = new ArchiveSources(context, { folder, objectStore, peers: () => peers.addresses, onDamaged });
    this.reader = new ArchiveReader(this.sources);
    this.#context = context;
    this.#parts = parts;
    this.#changed = new Condition(context.clock);
    this.#scrubber = new ArchiveScrubber(context, {
      files: () =>
        this.#all()
          .flatMap(filesOf)
          .filter((file) => this.#has(file)),
      read: (file) => this.sources.ownCopy(file),
      onDamaged,
    });
  }

  /**
   * Where this broker group uploads to, or null without a bucket. A restore or a forced recovery gets a new folder, and
   * nothing outside it is ever deleted.
   */
  get bucketFolder(): string | null {
    const { archiveBucket, brokerName } = this.#context.config;
    const { groupId = "" } = this.#parts.peers.identity.clusterIdentity ?? {};
    return archiveBucket && this.objectStore && `${archiveBucket.url}/${brokerName}/${groupId}`;
  }

  /** The number of files that this node should have, and lacks or has found damaged. */
  get missingFiles(): number {
    return this.#missing().length;
  }

  /** Whether this broker group's own folder has the archive, so that no node keeps its data file. */
  isOffloaded({ uploadedTo }: ArchiveManifest): boolean {
    return this.bucketFolder !== null && uploadedTo.startsWith(`${this.bucketFolder}/`);
  }

  serve(router: Router): void {
    router.unary(PeerDefinition.methods.readPeerArchive, (range) => this.#readOwn(range));
    router.unary(PeerDefinition.methods.stageArchives, (request) => this.#stage(request));
  }

  start(): void {
    this.#run().catch((error: unknown) => this.#stopped || this.#context.halt(error));
  }

  /** Call this when the manifests have changed. */
  wake(): void {
    this.#isDue = true;
    this.#changed.notifyAll();
  }

  stop(): void {
    this.#stopped = true;
    this.#scrubber.stop();
    this.#changed.notifyAll();
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#stopped;) {
      // An event comes in the middle of an entry, and often with many others.
      await this.#changed.until(() => this.#stopped, 0);
      this.#isDue = false;
      const hasLeftovers = await this.#removeUnwanted();
      failures = (await this.#copyMissing()) ? 0 : failures + 1;
      if (this.folder.names.size > 0) this.#scrubber.start();
      const idleMs = hasLeftovers ? LEFTOVER_CHECK_MS : Infinity;
      const waitMs = failures === 0 ? idleMs : Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** failures);
      await this.#changed.until(() => this.#stopped || this.#isDue, waitMs);
    }
  }

  /** Returns whether any file is left that no topic has yet. This is safe in any state that the node has applied. */
  async #removeUnwanted(): Promise<boolean> {
    const { state, appliedTerm } = this.#parts.applier;
    const kept = this.#all().flatMap((archive) =>
      this.isOffloaded(archive) ? indexFileOf(archive) : filesOf(archive),
    );
    const names = new Set(kept.map(({ name }) => name));
    const others = [...this.folder.names].filter((name) => !names.has(name));
    const unwanted = others.filter((name) => {
      const { term = 0, serial = 0 } = numberOfFile(name) ?? {};
      return term < appliedTerm || (term === state.lastArchive.term && serial <= state.lastArchive.serial);
    });
    for (const name of unwanted) {
      if (this.#stopped) break;
      this.#damaged.delete(name);
      await this.folder.remove(name);
    }
    return others.length > unwanted.length;
  }

  /** Returns false if a copy has failed. */
  async #copyMissing(): Promise<boolean> {
    let isComplete = true;
    const tried = new Set<string>();
    const attempt = async (wanted: Wanted, leaderId?: NodeId): Promise<void> => {
      if (this.#stopped || this.#has(wanted.file) || tried.has(wanted.file.name)) return;
      tried.add(wanted.file.name);
      isComplete = (await this.#copy(wanted, leaderId)) && isComplete;
    };
    // The leader waits for the staged archives, so they go before each of the others.
    for (const wanted of [null, ...this.#missing()]) {
      const { leaderId, archives } = this.#staged;
      for (const archive of archives) for (const file of filesOf(archive)) await attempt({ archive, file }, leaderId);
      if (this.#staged.archives === archives && archives.length > 0) this.#staged = { leaderId, archives: [] };
      if (wanted !== null) await attempt(wanted);
    }
    return isComplete;
  }

  async #copy({ archive, file }: Wanted, leaderId: NodeId | undefined): Promise<boolean> {
    const { log, stats } = this.#context;
    const write = (read: ReadRange): Promise<unknown> =>
      this.folder.write(file.name, this.#paced(file, verifiedChunks(file, read), leaderId === undefined));
    try {
      if (2 * file.bytes > this.#parts.disk.usage.freeBytes)
        throw new ArchiveUnavailable(`the disk has no room for ${file.name}`);
      await this.sources.withOthers(archive, file, write, { first: leaderId });
    } catch (error) {
      if (!(error instanceof ArchiveUnavailable)) throw error;
      if (error.message !== this.#lastProblem)
        log.warn({ cause: error.message }, "cannot copy an archive to this node");
      this.#lastProblem = error.message;
      return false;
    }
    if (this.#damaged.delete(file.name)) {
      stats.repairs.archive++;
      log.info({ file: file.name }, "a damaged archive is whole again");
    }
    this.#changed.notifyAll();
    return true;
  }

  async *#paced({ name }: ArchiveFile, chunks: AsyncIterable<Buffer>, isRefill: boolean): AsyncIterable<Buffer> {
    const { recoveryBytesPerSecond } = this.#context.config;
    const copying = (this.#copying = { name, bytes: 0 });
    for await (const chunk of chunks) {
      if (isRefill) await this.#changed.until(() => this.#stopped, (1000 * chunk.length) / recoveryBytesPerSecond);
      if (this.#stopped) throw new OrdoError("CLOSED", "the node is stopping");
      yield chunk;
      copying.bytes += chunk.length;
    }
  }

  #all(): ArchiveManifest[] {
    return this.#parts.applier.state.topics.all().flatMap(({ archives }) => archives);
  }

  #has({ name }: ArchiveFile): boolean {
    return this.folder.names.has(name) && !this.#damaged.has(name);
  }

  /** Every node keeps each index, so that a look-up needs the bucket only for a message that it has found. */
  #missing(): Wanted[] {
    return this.#all().flatMap((archive) => {
      const needsData = archive.uploadedTo === "" || this.bucketFolder === null;
      const files = needsData ? [indexFileOf(archive), dataFileOf(archive)] : [indexFileOf(archive)];
      return files.flatMap((file) => (this.#has(file) ? [] : { archive, file }));
    });
  }

  #onDamaged({ name }: ArchiveFile, problem: string): void {
    // A file that was deleted during a read is no damage.
    if (!this.folder.names.has(name) || this.#damaged.has(name)) return;
    this.#damaged.add(name);
    const details = { path: this.folder.pathOf(name), cause: problem };
    this.#context.log.error(details, "an archive is corrupt; the node copies it again from elsewhere");
    this.wake();
  }

  async #readOwn({ file, position, length }: ArchiveRange): Promise<ArchiveBytes> {
    if (length > CHUNK_BYTES || position > 2 ** 40) throw invalid("the range of the archive is impossible");
    if (!this.folder.names.has(file)) return { bytes: Buffer.alloc(0) };
    return { bytes: await this.folder.read(file, position, length).catch(() => Buffer.alloc(0)) };
  }

  async #stage({ groupId, leaderId, archives }: StageArchivesRequest): Promise<StagingProgress> {
    const { applier, peers } = this.#parts;
    const files = archives.flatMap(filesOf);
    if (groupId !== peers.identity.clusterIdentity?.groupId || files.some(({ name }) => numberOfFile(name) === null))
      throw invalid("the archives are not of this broker group");
    const missing = (): ArchiveFile[] => files.filter((file) => !this.#has(file));
    if (missing().length > 0) {
      this.#staged = { leaderId, archives };
      this.wake();
      await this.#changed.until(() => this.#stopped || files.every((file) => this.#has(file)), STAGING_WAIT_MS);
    }
    const copied = ({ name }: ArchiveFile): number => (name === this.#copying.name ? this.#copying.bytes : 0);
    return {
      missingBytes: missing().reduce((sum, file) => sum + Math.max(1, file.bytes - copied(file)), 0),
      completeThrough: applier.coversSnapshot && this.missingFiles === 0 ? applier.appliedIndex : 0,
    };
  }
}
