/** Compares the archives on a node's disk, and in the bucket, with the manifests in the node's log. */
import { basename, join } from "node:path";
import { crc32 } from "node:zlib";
import { archivesOfLog, type ObjectStore, type TopicArchives } from "@ordomq/broker";
import { hasCode, readIdentities, type StoreLocation, viewLog, withFile } from "@ordomq/commitlog";
import type { ArchiveManifest } from "@ordomq/protocol";

/** A leader keeps its last two claims on the folder. */
const MAX_CLAIMS = 2;

interface ExpectedFile {
  /** A path, or the URL of an object. */
  readonly path: string;
  readonly bytes: number;
  readonly checksum: number;
}

/** The files are only read, so the node may be running. The last entries of its log may then be uncommitted. */
export class StoredArchives {
  readonly topics: readonly TopicArchives[];
  readonly #location: StoreLocation;

  private constructor(location: StoreLocation, topics: readonly TopicArchives[]) {
    this.#location = location;
    this.topics = topics;
  }

  static async of(location: StoreLocation): Promise<StoredArchives> {
    const { identity } = await readIdentities(location);
    return new StoredArchives(location, identity === null ? [] : await viewLog(location, identity, archivesOfLog));
  }

  /** The files that the disk must have. Of an uploaded archive, that is only the index. */
  get files(): ExpectedFile[] {
    return this.#manifests.flatMap((archive) =>
      filesIn(this.#folder, archive).slice(0, archive.uploadedTo === "" ? 2 : 1),
    );
  }

  /** Describes a file that is missing or corrupt, or returns null. */
  async damage(): Promise<string | null> {
    for (const expected of this.files) {
      const content = await withFile(this.#location.disk, expected.path, async (file) =>
        file.read(0, await file.size()),
      );
      const problem = problemOf(expected, content);
      if (problem !== null) return problem;
    }
    return null;
  }

  /** Describes a file that no manifest accounts for, or returns null. */
  async orphan(): Promise<string | null> {
    const wanted = new Set(this.files.map(({ path }) => basename(path)));
    const names = await this.#location.disk
      .list(this.#folder)
      .catch((error: unknown) => (hasCode(error, "ENOENT") ? [] : Promise.reject(error)));
    const name = names.find((each) => !wanted.has(each));
    return name === undefined ? null : `${join(this.#folder, name)} belongs to no archive`;
  }

  /** Describes an archive that is not uploaded, or whose objects are missing or corrupt, or returns null. */
  async damageIn(bucket: ObjectStore): Promise<string | null> {
    for (const archive of this.#manifests) {
      if (archive.uploadedTo === "") return `archive ${archive.name} is not uploaded`;
      for (const expected of filesIn(archive.uploadedTo, archive)) {
        const content = await bucket.get(expected.path, 0, expected.bytes + 1);
        const problem = problemOf(expected, content.length === 0 ? null : content);
        if (problem !== null) return problem;
      }
    }
    return null;
  }

  /** Describes an object under the prefix that no manifest accounts for, or returns null. */
  async orphanIn(bucket: ObjectStore, prefix: string): Promise<string | null> {
    const wanted = new Set(this.#manifests.flatMap((each) => filesIn(each.uploadedTo, each)).map(({ path }) => path));
    let claims = 0;
    for await (const { url } of bucket.list(prefix)) {
      const [folder = "", kind] = url.slice(prefix.length).split("/");
      // No run has a copy of a broker group, so a move shows that a leader has not recognized its own claim.
      if (folder.includes(".")) return `${url} is in a folder that the broker group had no reason to move to`;
      if (kind === "claims" ? ++claims > MAX_CLAIMS : !wanted.has(url)) return `${url} belongs to no archive`;
    }
    return null;
  }

  get #folder(): string {
    return join(this.#location.logDirectory, "archive");
  }

  get #manifests(): ArchiveManifest[] {
    return this.topics.flatMap(({ archives }) => archives);
  }
}

function filesIn(folder: string, archive: ArchiveManifest): ExpectedFile[] {
  return [
    { path: `${folder}/${archive.name}.index`, bytes: archive.indexBytes, checksum: archive.indexChecksum },
    { path: `${folder}/${archive.name}.data`, bytes: archive.dataBytes, checksum: archive.dataChecksum },
  ];
}

function problemOf({ path, bytes, checksum }: ExpectedFile, content: Uint8Array | null): string | null {
  if (content === null) return `${path} is missing`;
  return content.length === bytes && crc32(content) === checksum ? null : `${path} is corrupt`;
}
