import type { ArchiveChange, ArchiveManifest, HostedTopic } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { ArchiveUnavailable } from "../storage/archive/archive-files.js";
import { type Archiver, FULL_ARCHIVE } from "./archiver.js";

/** Small archives are merged this many at a time, so a message is rewritten only a few times. */
const MERGED_AT_ONCE = 8;

interface Survey {
  /** The archives whose messages have all expired. */
  readonly dead: readonly ArchiveManifest[];
  /** Consecutive archives that are worth writing again as one, or none. */
  readonly rewritten: readonly ArchiveManifest[];
}

/**
 * Frees the space of expired messages in archives, and merges small archives. A backlog in one queue therefore holds
 * little of the others, and the number of a topic's archives follows its size and not its age.
 */
export class Compactor {
  readonly #leader: LeaderContext;
  readonly #archiver: Archiver;
  /** What each topic looked like when a survey last found nothing to do. */
  readonly #settled = new WeakMap<HostedTopic, { readonly archives: unknown; readonly expired: number }>();

  constructor(leader: LeaderContext, archiver: Archiver) {
    this.#leader = leader;
    this.#archiver = archiver;
  }

  /** Writes at most about one full archive, and none that is larger than `spareBytes`. Returns whether it changed anything. */
  async step(spareBytes: number): Promise<boolean> {
    const { leadership } = this.#leader;
    const surveys = await this.#surveyAll();
    const removals = [...surveys].flatMap(([hosted, { dead }]) => (dead.length > 0 ? changeOf(hosted, dead, []) : []));
    // Removals go alone, since they must not wait for a bucket that is down.
    const change = await this.#archiver.prepare(async () =>
      removals.length > 0 ? removals : this.#rewriteSome(surveys, spareBytes),
    );
    if (change.topics.length > 0) await leadership.commit({ $case: "changeArchives", value: change });
    return change.topics.length > 0;
  }

  async #surveyAll(): Promise<Map<HostedTopic, Survey>> {
    const surveys = new Map<HostedTopic, Survey>();
    for (const hosted of this.#leader.leadership.state.topics.all()) {
      const { archives } = hosted;
      if (archives.length === 0) continue;
      const expired = hosted.queueStarts.reduce((sum, start) => sum + start, 0);
      const settled = this.#settled.get(hosted);
      if (settled?.archives === archives && settled.expired === expired) continue;
      const survey = await this.#survey(hosted);
      if (survey.dead.length + survey.rewritten.length > 0) surveys.set(hosted, survey);
      else this.#settled.set(hosted, { archives, expired });
    }
    return surveys;
  }

  async #survey(hosted: HostedTopic): Promise<Survey> {
    const { archives, expiredThrough, queueStarts, queueLogStarts } = hosted;
    if (queueLogStarts.every((end, id) => end <= (queueStarts[id] ?? 0))) return { dead: archives, rewritten: [] };
    const dead: ArchiveManifest[] = [];
    let sparse: ArchiveManifest | undefined;
    for (const archive of archives.filter(({ firstIndex }) => firstIndex <= expiredThrough)) {
      await this.#leader.scheduler.turn("background", this, queueStarts.length);
      const bytes = await this.#unexpiredBytes(hosted, archive).catch((error: unknown) =>
        error instanceof ArchiveUnavailable ? Infinity : Promise.reject(error),
      );
      if (bytes === 0) dead.push(archive);
      // An archive that expiry has not passed yet will soon go whole.
      else if (2 * bytes < archive.dataBytes && archive.lastIndex <= expiredThrough) sparse ??= archive;
    }
    return { dead, rewritten: sparse === undefined ? firstSmallRun(archives) : [sparse] };
  }

  async #unexpiredBytes({ queueStarts }: HostedTopic, archive: ArchiveManifest): Promise<number> {
    const { index } = this.#leader.reader.archives;
    let bytes = 0;
    for (const [queueId, { firstOffset, endOffset, endPosition }] of (await index.queuesOf(archive)).entries()) {
      const start = Math.max(firstOffset, queueStarts[queueId] ?? 0);
      const [first] = start < endOffset ? await index.batchesFrom(archive, queueId, start, 1) : [];
      bytes += endPosition - (first?.position ?? endPosition);
    }
    return bytes;
  }

  /** A topic whose archives cannot be read now is left for later. */
  async #rewriteSome(surveys: ReadonlyMap<HostedTopic, Survey>, spareBytes: number): Promise<ArchiveChange[]> {
    const changes: ArchiveChange[] = [];
    let [bytes, failure]: [number, ArchiveUnavailable | null] = [0, null];
    for (const [hosted, { rewritten }] of surveys) {
      if (bytes >= FULL_ARCHIVE.bytes) break;
      if (bytes + sizeOf(rewritten).bytes > spareBytes) continue;
      try {
        changes.push(changeOf(hosted, rewritten, await this.#rewrite(hosted, rewritten)));
        bytes += sizeOf(rewritten).bytes;
      } catch (error) {
        if (!(error instanceof ArchiveUnavailable)) throw error;
        failure = error;
      }
    }
    if (failure !== null && changes.length === 0) throw failure;
    return changes;
  }

  async #rewrite(hosted: HostedTopic, archives: readonly ArchiveManifest[]): Promise<ArchiveManifest[]> {
    const { index } = this.#leader.reader.archives;
    const [first, last] = await Promise.all(
      archives.filter((_, i) => i === 0 || i === archives.length - 1).map((each) => index.queuesOf(each)),
    );
    const ends = last ?? first ?? [];
    const archive = await this.#archiver.write({
      hosted,
      from: first?.map(({ firstOffset }) => firstOffset) ?? [],
      to: ends.map(({ endOffset }) => endOffset),
      endBytesOf: (queueId) => Promise.resolve(ends[queueId]?.endBytes ?? 0),
    });
    return archive === null ? [] : [archive];
  }
}

/** The oldest run that fits in one archive, and that would at least double each of its own. */
function firstSmallRun(archives: readonly ArchiveManifest[]): ArchiveManifest[] {
  for (let end = MERGED_AT_ONCE; end <= archives.length; end++) {
    const run = archives.slice(end - MERGED_AT_ONCE, end);
    const { bytes, messages } = sizeOf(run);
    const fits = bytes <= FULL_ARCHIVE.bytes && messages <= FULL_ARCHIVE.messages;
    if (fits && run.every(({ dataBytes }) => 2 * dataBytes <= bytes)) return run;
  }
  return [];
}

function sizeOf(archives: readonly ArchiveManifest[]): { bytes: number; messages: number } {
  return {
    bytes: archives.reduce((sum, { dataBytes }) => sum + dataBytes, 0),
    messages: archives.reduce((sum, { messages }) => sum + messages, 0),
  };
}

function changeOf(hosted: HostedTopic, removed: readonly ArchiveManifest[], added: ArchiveManifest[]): ArchiveChange {
  return { topic: hosted.topic?.name ?? "", topicId: hosted.id, removed: removed.map(({ name }) => name), added };
}
