import type { ArchiveChange, ArchiveManifest, HostedTopic } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { expiredThroughOf } from "../state/topics.js";
import { ArchiveUnavailable } from "../storage/archive/archive-files.js";
import { SIGNATURE_BYTES } from "../storage/archive/archive-format.js";
import { type Archiver, FULL_ARCHIVE } from "./archiver.js";

/** Small archives are merged this many at a time, so a message is rewritten only a few times. */
const MERGED_AT_ONCE = 8;

interface Survey {
  /** The archives whose messages have all expired. */
  readonly dead: readonly ArchiveManifest[];
  /** Consecutive archives that are worth writing again as one, or none. */
  readonly rewritten: readonly ArchiveManifest[];
  /** At most this much of them has not expired. */
  readonly bytes: number;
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

  /** Returns whether there was an archive whose messages have all expired. */
  removeExpired(): Promise<boolean> {
    return this.#change((surveys) =>
      Promise.resolve(
        [...surveys].flatMap(([hosted, { dead }]) => (dead.length > 0 ? changeOf(hosted, dead, []) : [])),
      ),
    );
  }

  /** Writes about one full archive at most, and no more than `spareBytes`. Returns whether it has changed anything. */
  rewriteSome(spareBytes: number): Promise<boolean> {
    return this.#change((surveys) => this.#rewriteWithin(surveys, spareBytes));
  }

  async #change(plan: (surveys: ReadonlyMap<HostedTopic, Survey>) => Promise<ArchiveChange[]>): Promise<boolean> {
    const change = await this.#archiver.prepare(async () => plan(await this.#surveyAll()));
    if (change.topics.length > 0) await this.#leader.leadership.commit({ $case: "changeArchives", value: change });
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
    const { archives, queueStarts, queueLogStarts } = hosted;
    const expiredThrough = expiredThroughOf(hosted);
    if (queueLogStarts.every((end, id) => end <= (queueStarts[id] ?? 0)))
      return { dead: archives, rewritten: [], bytes: 0 };
    const dead: ArchiveManifest[] = [];
    let sparse: Omit<Survey, "dead"> | undefined;
    for (const archive of archives.filter(({ firstIndex }) => firstIndex <= expiredThrough)) {
      await this.#leader.scheduler.turn("background", this, queueStarts.length);
      const bytes = await this.#unexpiredBytes(hosted, archive).catch((error: unknown) =>
        error instanceof ArchiveUnavailable ? Infinity : Promise.reject(error),
      );
      if (bytes === 0) dead.push(archive);
      // An archive that expiry has not passed yet will soon go whole.
      else if (2 * bytes < archive.dataBytes && archive.lastIndex <= expiredThrough)
        sparse ??= { rewritten: [archive], bytes };
    }
    const run = firstSmallRun(archives);
    return { dead, ...(sparse ?? { rewritten: run, bytes: sizeOf(run).bytes }) };
  }

  async #unexpiredBytes({ queueStarts }: HostedTopic, archive: ArchiveManifest): Promise<number> {
    const { index } = this.#leader.reader.archives;
    let [bytes, position] = [0, SIGNATURE_BYTES];
    for (const [queueId, { firstOffset, endOffset, endPosition }] of (await index.headerOf(archive)).queues.entries()) {
      const start = queueStarts[queueId] ?? 0;
      const [first] =
        start > firstOffset && start < endOffset ? await index.batchesFrom(archive, queueId, start, 1) : [];
      if (start < endOffset) bytes += endPosition - (first?.position ?? position);
      position = endPosition;
    }
    return bytes;
  }

  /** A topic whose archives cannot be read now is left for later. */
  async #rewriteWithin(surveys: ReadonlyMap<HostedTopic, Survey>, spareBytes: number): Promise<ArchiveChange[]> {
    const changes: ArchiveChange[] = [];
    let [bytes, failure]: [number, ArchiveUnavailable | null] = [0, null];
    for (const [hosted, survey] of surveys) {
      if (bytes >= FULL_ARCHIVE.bytes) break;
      if (survey.rewritten.length === 0 || bytes + survey.bytes > spareBytes) continue;
      try {
        changes.push(changeOf(hosted, survey.rewritten, await this.#rewrite(hosted, survey.rewritten)));
        bytes += survey.bytes;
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
      archives
        .filter((_, i) => i === 0 || i === archives.length - 1)
        .map(async (each) => (await index.headerOf(each)).queues),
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
