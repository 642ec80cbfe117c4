import type { ArchiveManifest } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { Condition, yieldToLoop } from "@ordomq/runtime";
import type { Router } from "@ordomq/transport";
import type { NodeContext } from "../../node-context.js";
import { type ArchiveFile, dataFileOf, indexFileOf, numberOfFile } from "../../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../../storage/archive/archive-folder.js";
import { ArchiveReader } from "../../storage/archive/archive-reader.js";
import type { ObjectStore } from "../../storage/archive/object-store.js";
import type { MessageReader } from "../../storage/message-reader.js";
import type { Applier } from "../applier.js";
import type { DiskMonitor } from "../disk-monitor.js";
import type { Peers } from "../peers/peers.js";
import { ArchiveCopier } from "./archive-copier.js";
import { ArchivePacer } from "./archive-pacer.js";
import { ArchiveScrubber } from "./archive-scrubber.js";
import { serveArchives } from "./archive-service.js";
import { ArchiveSources } from "./archive-sources.js";

const RETRY_MS = { first: 200, most: 10_000 } as const;
/** A file that a deposed leader has left is found once this node has applied a later term, which wakes nothing. */
const LEFTOVER_CHECK_MS = 5000;
/** A comparison takes time in proportion to the archives. So it goes in slices, and many archives make it rarer. */
const COMPARISON = { archivesPerTurn: 1024, pauseMsPerFile: 0.05 } as const;

export interface ArchiveParts {
  readonly folder: ArchiveFolder;
  readonly objectStore: ObjectStore | null;
  readonly applier: Applier;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
  readonly logBytes: () => number;
  /** Null unless the node is running. */
  readonly messages: () => MessageReader | null;
}

/** How this node's files differ from the manifests. */
interface Differences {
  readonly missing: { readonly archive: ArchiveManifest; readonly file: ArchiveFile }[];
  /** The files that no topic has or can get. */
  readonly unwanted: string[];
  /** There are other files, which no topic has yet. */
  readonly hasLeftovers: boolean;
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
  readonly pacer: ArchivePacer;
  /** The number of files that this node should have, and lacks or has found damaged. */
  missingFiles = 0;
  readonly #context: NodeContext;
  readonly #parts: ArchiveParts;
  readonly #changed: Condition;
  readonly #copier: ArchiveCopier;
  readonly #scrubber: ArchiveScrubber;
  /** The last entry that `missingFiles` is known to hold for, or null if no manifest has changed since it was counted. */
  #comparedAt: LogIndex | null = 0;
  #isDue = true;
  #stopped = false;

  constructor(context: NodeContext, parts: ArchiveParts) {
    const { folder, objectStore, peers, disk, applier, messages } = parts;
    const onDamaged = (file: ArchiveFile, problem: string): void => {
      if (!this.#copier.markDamaged(file, problem)) return;
      this.missingFiles++;
      this.wake();
    };
    this.folder = folder;
    this.objectStore = objectStore;
    this.sources = new ArchiveSources(context, { folder, objectStore, peers: () => peers.addresses, onDamaged });
    this.reader = new ArchiveReader(this.sources);
    this.pacer = new ArchivePacer(context.clock, parts.logBytes);
    this.#context = context;
    this.#parts = parts;
    this.#changed = new Condition(context.clock);
    this.#copier = new ArchiveCopier(context, { folder, sources: this.sources, disk, messages, pacer: this.pacer });
    this.#scrubber = new ArchiveScrubber(context, {
      archives: () => applier.state.topics.all().flatMap(({ archives }) => archives),
      has: (file) => this.#copier.has(file),
      read: (file) => this.sources.ownCopy(file),
      onDamaged,
    });
  }

  /**
   * Where this broker group uploads to, or null without a bucket. A restore, a forced recovery and a broker group that
   * has found a copy of itself get a new folder, and nothing outside it is ever deleted.
   */
  get bucketFolder(): string | null {
    const { archiveBucket, brokerName } = this.#context.config;
    const { groupId = "" } = this.#parts.peers.identity.clusterIdentity ?? {};
    const { suffix } = this.#parts.applier.state.bucketFolder;
    const name = suffix === "" ? groupId : `${groupId}.${suffix}`;
    return archiveBucket && this.objectStore && `${archiveBucket.url}/${brokerName}/${name}`;
  }

  /** This node has every archive that the state had after this entry, unless it has been replaced since. */
  get completeThrough(): LogIndex {
    const { coversSnapshot, appliedIndex } = this.#parts.applier;
    return coversSnapshot && this.missingFiles === 0 ? Math.min(appliedIndex, this.#comparedAt ?? Infinity) : 0;
  }

  /** Whether this broker group's own folder has the archive, so that no node keeps its data file. */
  isOffloaded({ uploadedTo }: ArchiveManifest): boolean {
    return this.bucketFolder !== null && uploadedTo.startsWith(`${this.bucketFolder}/`);
  }

  serve(router: Router): void {
    serveArchives(this.#context, router, {
      folder: this.folder,
      copier: this.#copier,
      groupId: () => this.#parts.peers.identity.clusterIdentity?.groupId,
      completeThrough: () => this.completeThrough,
      onStaged: () => this.wake(),
    });
  }

  start(): void {
    this.#run().catch((error: unknown) => this.#stopped || this.#context.halt(error));
  }

  /** Call this when the manifests have changed. */
  wake(): void {
    this.#comparedAt ??= Math.max(0, this.#parts.applier.appliedIndex - 1);
    this.#isDue = true;
    this.#changed.notifyAll();
  }

  stop(): void {
    this.#stopped = true;
    this.#copier.stop();
    this.#scrubber.stop();
    this.#changed.notifyAll();
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#stopped;) {
      // An event comes in the middle of an entry, and often with many others.
      await this.#changed.until(() => this.#stopped, COMPARISON.pauseMsPerFile * this.folder.names.size);
      this.#isDue = false;
      const { appliedIndex } = this.#parts.applier;
      const { missing, unwanted, hasLeftovers } = await this.#compare();
      this.missingFiles = missing.length;
      this.#comparedAt = this.#isDue ? appliedIndex : null;
      for (const { archive, file } of missing) if (await this.#copier.copy(archive, file)) this.missingFiles--;
      failures = this.missingFiles === 0 ? 0 : failures + 1;
      // An archive that was merged into another goes only after the attempt to get that one.
      for (const name of unwanted) if (!this.#stopped) await this.#copier.remove(name);
      if (this.folder.names.size > 0) this.#scrubber.start();
      const idleMs = hasLeftovers ? LEFTOVER_CHECK_MS : Infinity;
      const waitMs = failures === 0 ? idleMs : Math.min(RETRY_MS.most, RETRY_MS.first * 2 ** failures);
      await this.#changed.until(() => this.#stopped || this.#isDue, waitMs);
    }
  }

  /**
   * This is safe in any state that the node has applied, and while it applies more. A file that was decided on before
   * the comparison began is in its topic's manifests from the start, or never again.
   */
  async #compare(): Promise<Differences> {
    const { state, appliedTerm } = this.#parts.applier;
    const { lastArchive } = state;
    const others = new Set(this.folder.names);
    const missing: Differences["missing"] = [];
    for (const [i, archive] of state.topics
      .all()
      .flatMap(({ archives }) => archives)
      .entries()) {
      if (i > 0 && i % COMPARISON.archivesPerTurn === 0) await yieldToLoop(this.#context.clock);
      // Every node keeps each index, so that a look-up needs the bucket only for a message that it has found.
      const [index, data] = [indexFileOf(archive), dataFileOf(archive)];
      others.delete(index.name);
      if (!this.isOffloaded(archive)) others.delete(data.name);
      const needsData = archive.uploadedTo === "" || this.bucketFolder === null;
      for (const file of needsData ? [index, data] : [index])
        if (!this.#copier.has(file)) missing.push({ archive, file });
    }
    const unwanted = [...others].filter((name) => {
      const { term = 0, serial = 0 } = numberOfFile(name) ?? {};
      return term < appliedTerm || (term === lastArchive.term && serial <= lastArchive.serial);
    });
    return { missing, unwanted, hasLeftovers: others.size > unwanted.length };
  }
}
