import { type ArchiveChange, type ArchiveManifest, type ChangeArchives, type HostedTopic } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ArchiveReplica } from "../replication/archives/archive-replica.js";
import { ArchiveBuilder } from "../storage/archive/archive-builder.js";
import { archiveName, CHUNK_BYTES, inWrites } from "../storage/archive/archive-files.js";
import { signatureOf } from "../storage/archive/archive-format.js";
import { nullIfDeleted } from "../storage/message-reader.js";
import type { ArchiveQuorum } from "./archive-quorum.js";

/** An archive ends with the entry that reaches either of these. They bound the memory that its index needs. */
export const FULL_ARCHIVE = { bytes: 256 * 1024 * 1024, messages: 512 * 1024 } as const;
/** What the scheduler is charged, in its units of about a microsecond. */
const WORK = { perMessage: 0.25, perByte: 1 / 2048, indexSlice: 2000 } as const;

/** Which of a topic's messages go into one archive. Those that have expired are left out. */
export interface Stretch {
  readonly hosted: HostedTopic;
  /** By queue id. Each offset is the first of a batch, or the queue's end. */
  readonly from: readonly number[];
  readonly to: readonly number[];
  /** Gives the running total of a queue's bytes after the stretch, from the bytes that the archive has got of it. */
  readonly endBytesOf: (queueId: number, bytes: number) => Promise<number>;
}

/**
 * Writes archives on the leader, from whatever place their messages have now, and brings them to a majority. One change
 * must be over before the next begins.
 */
export class Archiver {
  readonly #leader: LeaderContext;
  readonly #archives: ArchiveReplica;
  readonly #quorum: ArchiveQuorum;
  readonly #rest: () => Promise<void>;
  #serial: number;

  constructor(leader: LeaderContext, archives: ArchiveReplica, quorum: ArchiveQuorum, rest: () => Promise<void>) {
    this.#leader = leader;
    this.#archives = archives;
    this.#quorum = quorum;
    this.#rest = rest;
    // A node can begin to lead several times in one term, and replicas delete a file whose number is used up.
    const { term, state } = leader.leadership;
    this.#serial = state.lastArchive.term === term ? state.lastArchive.serial : 0;
  }

  /**
   * Runs `plan`, which calls `write`. Resolves with a change that may be committed, since a majority has its archives.
   * After a failure, the replicas are told to delete what they have got.
   */
  async prepare(plan: () => Promise<ArchiveChange[]>): Promise<ChangeArchives> {
    const { context, leadership } = this.#leader;
    const serialBefore = this.#serial;
    const changeOf = (topics: ArchiveChange[]): ChangeArchives => ({
      topics,
      last: { term: leadership.term, serial: this.#serial },
    });
    try {
      const topics = await plan();
      const archives = topics.flatMap(({ added }) => added);
      await this.#quorum.copyToMajority(archives);
      if (archives.length > 0) context.log.info({ archives: archives.length }, "a majority has the new archives");
      return changeOf(topics);
    } catch (error) {
      if (this.#serial > serialBefore && !leadership.ended)
        await leadership.commit({ $case: "changeArchives", value: changeOf([]) });
      throw error;
    } finally {
      // If the leadership ends before the commit, no change of the manifests need ever point this node to its files.
      if (this.#serial > serialBefore) this.#archives.wake();
    }
  }

  /** Resolves with null if all of the stretch has expired. */
  async write(stretch: Stretch): Promise<ArchiveManifest | null> {
    const { context, leadership, scheduler } = this.#leader;
    const { hosted, from, to } = stretch;
    if (to.every((end, id) => end <= Math.max(from[id] ?? 0, hosted.queueStarts[id] ?? 0))) return null;
    const name = archiveName({ term: leadership.term, serial: ++this.#serial }, context.random.id());
    const builder = new ArchiveBuilder(name, Math.floor(context.random.fraction() * 2 ** 32));
    const { folder } = this.#archives;
    const data = await folder.write(`${name}.data`, this.#paced(inWrites(this.#dataFile(builder, stretch))));
    if (builder.summary.messages === 0) return null;
    const pause = (): Promise<void> => scheduler.turn("background", this, WORK.indexSlice);
    const index = await folder.write(`${name}.index`, builder.indexFile(hosted.topic?.name ?? "", pause));
    const sizes = { indexBytes: index.bytes, dataBytes: data.bytes };
    const checksums = { indexChecksum: index.checksum, dataChecksum: data.checksum };
    return { name, ...sizes, ...checksums, ...builder.summary, uploadedTo: "" };
  }

  async *#paced(writes: AsyncIterable<Buffer[]>): AsyncIterable<Buffer[]> {
    for await (const chunks of writes) {
      yield chunks;
      await this.#rest();
    }
  }

  async *#dataFile(builder: ArchiveBuilder, { hosted, from, to, endBytesOf }: Stretch): AsyncIterable<Buffer[]> {
    const { reader, scheduler } = this.#leader;
    yield [signatureOf("data")];
    for (const [queueId, endOffset] of to.entries()) {
      const queue = { topic: hosted.topic?.name ?? "", topicId: hosted.id, queueId };
      const firstUnexpired = (offset: number): number => Math.min(endOffset, Math.max(offset, reader.startOf(queue)));
      const { position } = builder;
      let firstOffset = firstUnexpired(from[queueId] ?? 0);
      for (let offset = firstOffset; offset < endOffset;) {
        const limit = { bytes: CHUNK_BYTES, messages: endOffset - offset };
        const { batches = [], slices = [] } =
          (await reader.readLocated(queue, offset, limit).catch(nullIfDeleted)) ?? {};
        if (slices.length === 0) offset = firstOffset = firstUnexpired(offset);
        const chunks: Buffer[] = [];
        let work = 1;
        for (const [i, slice] of slices.entries()) {
          const batch = batches[i];
          if (batch?.offset !== offset) throw new Error(`an archive would have a gap at offset ${offset}`);
          chunks.push(...builder.addBatch(batch, slice));
          offset += batch.count;
          work += WORK.perMessage * batch.count + WORK.perByte * batch.bytes;
        }
        await scheduler.turn("background", this, work);
        yield chunks;
      }
      builder.endQueue({ firstOffset, endOffset, endBytes: await endBytesOf(queueId, builder.position - position) });
    }
  }
}
