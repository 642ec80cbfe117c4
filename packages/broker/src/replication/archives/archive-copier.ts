import { type ArchiveManifest, OrdoError, type StageArchivesRequest } from "@ordomq/protocol";
import { Condition } from "@ordomq/runtime";
import type { NodeContext } from "../../node-context.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  dataFileOf,
  type ReadRange,
  sizeOf,
  verifiedChunks,
  verifyFile,
} from "../../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../../storage/archive/archive-folder.js";
import type { MessageReader } from "../../storage/message-reader.js";
import type { DiskMonitor } from "../disk-monitor.js";
import type { ArchivePacer } from "./archive-pacer.js";
import type { ArchiveSources } from "./archive-sources.js";
import { dataFromLog } from "./data-from-log.js";

type Staging = Pick<StageArchivesRequest, "leaderId" | "isUrgent">;

interface CopierParts {
  readonly pacer: ArchivePacer;
  readonly folder: ArchiveFolder;
  readonly sources: ArchiveSources;
  readonly disk: DiskMonitor;
  /** Null unless the node is running. */
  readonly messages: () => MessageReader | null;
}

/** Knows which files this node has intact, and copies others to it from the members or the bucket. */
export class ArchiveCopier {
  readonly #context: NodeContext;
  readonly #parts: CopierParts;
  readonly #stopping: Condition;
  /** A damaged file stays until a good copy replaces it, since the rest of it can still be read. */
  readonly #damaged = new Set<string>();
  readonly #copies = new Map<string, Promise<boolean>>();
  /** How far each copy that is under way has got. */
  readonly #copiedBytes = new Map<string, number>();
  #lastProblem = "";
  #stopped = false;

  constructor(context: NodeContext, parts: CopierParts) {
    this.#context = context;
    this.#parts = parts;
    this.#stopping = new Condition(context.clock);
  }

  has({ name }: ArchiveFile): boolean {
    return this.#parts.folder.names.has(name) && !this.#damaged.has(name);
  }

  missingBytesOf(file: ArchiveFile): number {
    return this.has(file) ? 0 : Math.max(1, file.bytes - (this.#copiedBytes.get(file.name) ?? 0));
  }

  /** Returns whether that is news. A file that was deleted during a read is no damage. */
  markDamaged(file: ArchiveFile, problem: string): boolean {
    if (!this.has(file)) return false;
    this.#damaged.add(file.name);
    const details = { path: this.#parts.folder.pathOf(file.name), cause: problem };
    this.#context.log.error(details, "an archive is corrupt; the node copies it again from elsewhere");
    return true;
  }

  remove(name: string): Promise<void> {
    this.#damaged.delete(name);
    return this.#parts.folder.remove(name);
  }

  /**
   * Resolves with whether the node has the file now. A copy that the leader waits for is made from this node's log if that
   * can be, and otherwise comes from the leader. Any other keeps to the rate for refills.
   */
  async copy(archive: ArchiveManifest, file: ArchiveFile, staging?: Staging): Promise<boolean> {
    if (this.has(file) || this.#stopped) return this.has(file);
    let copy = this.#copies.get(file.name);
    if (copy === undefined) {
      copy = this.#copy(archive, file, staging).finally(() => {
        this.#copies.delete(file.name);
        this.#copiedBytes.delete(file.name);
      });
      this.#copies.set(file.name, copy);
    }
    return copy;
  }

  stop(): void {
    this.#stopped = true;
    this.#stopping.notifyAll();
  }

  async #copy(archive: ArchiveManifest, file: ArchiveFile, staging: Staging | undefined): Promise<boolean> {
    const { log, stats } = this.#context;
    const { folder, sources, disk } = this.#parts;
    const write = (read: ReadRange): Promise<unknown> =>
      folder.write(file.name, this.#paced(file, verifiedChunks(file, read), staging));
    // A read can fail once for a reason that passes, and a single node has no other copy.
    const isIntact = (): Promise<boolean> =>
      verifyFile(file, sources.ownCopy(file)).then(
        () => true,
        () => false,
      );
    try {
      if (2 * file.bytes > disk.usage.freeBytes) throw new ArchiveUnavailable(`the disk has no room for ${file.name}`);
      const mayBeInLog = staging !== undefined && file.name === dataFileOf(archive).name;
      if (!mayBeInLog || !(await this.#copyFromLog(archive, staging)))
        await sources.withOthers(archive, file, write, { first: staging?.leaderId });
    } catch (error) {
      if (!(error instanceof ArchiveUnavailable)) throw error;
      if (!this.#damaged.has(file.name) || !(await isIntact())) {
        if (error.message !== this.#lastProblem)
          log.warn({ cause: error.message }, "cannot copy an archive to this node");
        this.#lastProblem = error.message;
        return false;
      }
    }
    if (this.#damaged.delete(file.name)) {
      stats.repairs.archive++;
      log.info({ file: file.name }, "a damaged archive is whole again");
    }
    return true;
  }

  async #copyFromLog(archive: ArchiveManifest, staging: Staging): Promise<boolean> {
    const [reader, file] = [this.#parts.messages(), dataFileOf(archive)];
    if (reader === null) return false;
    try {
      await this.#parts.folder.write(file.name, this.#paced(file, dataFromLog(reader, archive), staging));
      return true;
    } catch (error) {
      if (error instanceof OrdoError) return false;
      throw error;
    }
  }

  async *#paced(
    { name }: ArchiveFile,
    parts: AsyncIterable<Buffer[] | Buffer>,
    staging: Staging | undefined,
  ): AsyncIterable<Buffer[]> {
    const { recoveryBytesPerSecond } = this.#context.config;
    let bytes = 0;
    for await (const part of parts) {
      const chunks = [part].flat();
      if (staging !== undefined) await this.#parts.pacer.rest(staging.isUrgent);
      else await this.#stopping.until(() => this.#stopped, (1000 * sizeOf(chunks)) / recoveryBytesPerSecond);
      if (this.#stopped) throw new OrdoError("CLOSED", "the node is stopping");
      yield chunks;
      this.#copiedBytes.set(name, (bytes += sizeOf(chunks)));
    }
  }
}
