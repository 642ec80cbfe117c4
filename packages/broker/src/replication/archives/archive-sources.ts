/** Finds a copy of an archive's bytes: on this node's disk, in the bucket, or on another member. */
import { type ArchiveManifest, asBuffer, messageOf, PeerDefinition } from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";
import type { NodeContext } from "../../node-context.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  CHUNK_BYTES,
  type ReadRange,
} from "../../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../../storage/archive/archive-folder.js";
import type { ArchiveCopies } from "../../storage/archive/archive-index.js";
import type { ObjectStore } from "../../storage/archive/object-store.js";

const PEER_TIMEOUT_MS = 5000;

/** One place that may have a file. */
interface Source {
  readonly name: string;
  readonly read: ReadRange;
}

export interface SourceParts {
  readonly folder: ArchiveFolder;
  readonly objectStore: ObjectStore | null;
  /** The peer addresses of the other members. */
  readonly peers: () => ReadonlyMap<NodeId, string>;
  /** This node's own copy of the file is corrupt or lost. */
  readonly onDamaged: (file: ArchiveFile, problem: string) => void;
}

export class ArchiveSources implements ArchiveCopies {
  readonly #context: NodeContext;
  readonly #parts: SourceParts;
  /** The places whose last call has failed. */
  readonly #failures = new Map<string, { readonly problem: string; probing: boolean }>();

  constructor(context: NodeContext, parts: SourceParts) {
    this.#context = context;
    this.#parts = parts;
  }

  read<T>(
    archive: ArchiveManifest,
    file: ArchiveFile,
    { position, length }: { readonly position: number; readonly length: number },
    verify: (bytes: Buffer) => T | null,
  ): Promise<T> {
    return this.withAny(archive, file, async (read) => {
      const bytes = await read(position, length);
      const verified = bytes.length === length ? verify(bytes) : null;
      if (verified !== null) return verified;
      throw new ArchiveUnavailable(`${file.name} ${bytes.length === 0 ? "is missing" : "fails its checksum"}`);
    });
  }

  /** Runs `use` on one source after another, this node's disk first, until it does not throw `ArchiveUnavailable`. */
  async withAny<T>(archive: ArchiveManifest, file: ArchiveFile, use: (read: ReadRange) => Promise<T>): Promise<T> {
    const { folder, onDamaged } = this.#parts;
    const problems: string[] = [];
    if (folder.names.has(file.name)) {
      try {
        return await use(this.ownCopy(file));
      } catch (error) {
        if (!(error instanceof ArchiveUnavailable)) throw error;
        onDamaged(file, error.message);
        problems.push(`on ${this.#context.config.nodeId}, ${error.message}`);
      }
    }
    return this.withOthers(archive, file, use, { problems });
  }

  /** Like `withAny`, without this node's disk. It asks the member `first` before the others. */
  async withOthers<T>(
    archive: ArchiveManifest,
    file: ArchiveFile,
    use: (read: ReadRange) => Promise<T>,
    { problems = [], first }: { readonly problems?: string[]; readonly first?: NodeId | undefined } = {},
  ): Promise<T> {
    for (const { name, read } of this.#others(archive, file, first)) {
      try {
        return await use(read);
      } catch (error) {
        if (!(error instanceof ArchiveUnavailable)) throw error;
        problems.push(`on ${name}, ${error.message}`);
      }
    }
    if (archive.uploadedTo !== "" && this.#parts.objectStore === null)
      problems.unshift(`it is in ${archive.uploadedTo}, and the conf has no archiveBucket`);
    const why = problems.length === 0 ? `${file.name} is missing` : problems.join("; ");
    throw new ArchiveUnavailable(`an archive of ${this.#context.config.brokerName} cannot be read: ${why}`);
  }

  ownCopy({ name }: ArchiveFile): ReadRange {
    return (position, length) =>
      this.#parts.folder.read(name, position, length).catch((error: unknown) => {
        throw new ArchiveUnavailable(messageOf(error));
      });
  }

  /** `folder` is the URL of a folder in a bucket. */
  copyIn(objectStore: ObjectStore, folder: string, { name }: ArchiveFile): ReadRange {
    return (position, length) => this.#call("the bucket", () => objectStore.get(`${folder}/${name}`, position, length));
  }

  #others(archive: ArchiveManifest, file: ArchiveFile, first: NodeId | undefined): Source[] {
    const { objectStore, peers } = this.#parts;
    const rankOf = (id: NodeId): number => (id === first ? 0 : 1 + Number(this.#failures.has(id)));
    const members = [...peers()]
      .toSorted(([a], [b]) => rankOf(a) - rankOf(b))
      .map(([id, address]) => ({ name: id, read: this.#copyOn(id, address, file) }));
    if (objectStore === null || archive.uploadedTo === "") return members;
    return [{ name: "the bucket", read: this.copyIn(objectStore, archive.uploadedTo, file) }, ...members];
  }

  #copyOn(id: NodeId, address: string, { name: file }: ArchiveFile): ReadRange {
    const { readPeerArchive } = PeerDefinition.methods;
    return async (start, total): Promise<Buffer> => {
      const chunks: Buffer[] = [];
      for (let done = 0; done < total; done += CHUNK_BYTES) {
        const range = { file, position: start + done, length: Math.min(CHUNK_BYTES, total - done) };
        const reply = await this.#call(id, () =>
          this.#context.network.call(address, readPeerArchive, range, PEER_TIMEOUT_MS),
        );
        chunks.push(asBuffer(reply.bytes));
        if (reply.bytes.length < range.length) break;
      }
      return (chunks.length === 1 ? chunks[0] : undefined) ?? Buffer.concat(chunks);
    };
  }

  /** After a failure, one call at a time tries the place, and the others fail at once. So few readers wait for a hung one. */
  async #call<T>(place: string, call: () => Promise<T>): Promise<T> {
    const failure = this.#failures.get(place);
    if (failure?.probing === true) throw new ArchiveUnavailable(failure.problem);
    if (failure !== undefined) failure.probing = true;
    try {
      const result = await call();
      this.#failures.delete(place);
      return result;
    } catch (error) {
      this.#failures.set(place, { problem: messageOf(error), probing: false });
      throw new ArchiveUnavailable(messageOf(error));
    }
  }
}
