/** Names the files of archives, and checks a whole file against its manifest. */
import { crc32 } from "@node-rs/crc32";
import { type ArchiveManifest, type ArchiveNumber, OrdoError } from "@ordomq/protocol";

/** Files are copied and checked in pieces of this size. */
export const CHUNK_BYTES = 1024 * 1024;

const MAX_GATHERED_CHUNKS = 64;
const FILE_NAME = /^(\d{1,15})-(\d{1,15})-\w{1,64}\.(index|data)$/;

export interface ArchiveFile {
  readonly name: string;
  readonly bytes: number;
  readonly checksum: number;
}

/** Returns fewer bytes only if the file is too short. */
export type ReadRange = (position: number, length: number) => Promise<Buffer>;

/** No copy of an archive can be read now. A retry may succeed. */
export class ArchiveUnavailable extends OrdoError {
  constructor(problem: string) {
    super("UNAVAILABLE", problem);
  }
}

export function archiveName({ term, serial }: ArchiveNumber, id: string): string {
  return `${term}-${serial}-${id.replaceAll(/\W/g, "")}`;
}

export function indexFileOf({ name, indexBytes, indexChecksum }: ArchiveManifest): ArchiveFile {
  return { name: `${name}.index`, bytes: indexBytes, checksum: indexChecksum };
}

export function dataFileOf({ name, dataBytes, dataChecksum }: ArchiveManifest): ArchiveFile {
  return { name: `${name}.data`, bytes: dataBytes, checksum: dataChecksum };
}

export function filesOf(archive: ArchiveManifest): ArchiveFile[] {
  return [indexFileOf(archive), dataFileOf(archive)];
}

/** Returns null unless this is the name of an archive's file. Only such a name may become part of a path. */
export function numberOfFile(name: string): ArchiveNumber | null {
  const [, term, serial] = FILE_NAME.exec(name) ?? [];
  return term === undefined ? null : { term: Number(term), serial: Number(serial) };
}

/** Reads a whole file in order. If it does not match its manifest, this throws in place of the last chunk. */
export async function* verifiedChunks(file: ArchiveFile, read: ReadRange): AsyncIterable<Buffer> {
  for (let [position, checksum] = [0, 0]; position < file.bytes;) {
    const length = Math.min(CHUNK_BYTES, file.bytes - position);
    const chunk = await read(position, length);
    if (chunk.length !== length) throw new ArchiveUnavailable(`${file.name} is cut short or unreadable`);
    position += length;
    checksum = crc32(chunk, checksum);
    if (position === file.bytes && checksum !== file.checksum)
      throw new ArchiveUnavailable(`${file.name} fails its checksum`);
    yield chunk;
  }
}

/** Throws unless the file matches its manifest. */
export async function verifyFile(file: ArchiveFile, read: ReadRange): Promise<void> {
  for await (const _ of verifiedChunks(file, read));
}

/** Gathers small parts of a file into fewer writes. It keeps few, since a small batch can hold its whole entry in memory. */
export async function* inWrites(parts: AsyncIterable<Buffer[]>): AsyncIterable<Buffer[]> {
  let chunks: Buffer[] = [];
  for await (const part of parts) {
    chunks.push(...part);
    if (chunks.length < MAX_GATHERED_CHUNKS && sizeOf(chunks) < CHUNK_BYTES) continue;
    yield chunks;
    chunks = [];
  }
  if (chunks.length > 0) yield chunks;
}

export function sizeOf(chunks: readonly Buffer[]): number {
  return chunks.reduce((sum, { length }) => sum + length, 0);
}
