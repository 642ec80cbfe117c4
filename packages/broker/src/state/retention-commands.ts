import {
  type ArchiveNumber,
  type BucketFolder,
  type ChangeArchives,
  type ClaimFolder,
  deadLetterGroup,
  type ExpireMessages,
  type HostedTopic,
  isDeadLetterTopic,
  type MarkUploaded,
  type StateSnapshot,
  type TrimLog,
  type TruncatePrefix,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { ApplyContext } from "./apply-context.js";
import type { ConsumerGroups } from "./consumer-groups.js";
import { firstHeldOffsets } from "./holds.js";
import type { LogTime } from "./log-time.js";
import { DONE, type Result } from "./result.js";
import type { SettledLetters } from "./settled-letters.js";
import type { Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

/** A claim whose put takes effect after this many later ones is taken for that of another broker group. */
const REMEMBERED_CLAIMS = 64;
const UNCLAIMED: BucketFolder = { claims: [], suffix: "", moves: 0 };

interface State {
  readonly topics: Topics;
  readonly subscriptions: Subscriptions;
  readonly groups: ConsumerGroups;
  readonly settledLetters: SettledLetters;
  readonly time: LogTime;
}

type Saved = Pick<StateSnapshot, "logStart" | "lastArchive" | "deletedBytes" | "bucketFolder">;

/**
 * Applies the commands that expire messages, and those that move messages from the log to archives and between
 * archives. The two are independent: a message expires wherever it lies, and its bytes are freed later.
 */
export class RetentionCommands {
  readonly #state: State;
  #logStart: LogIndex;
  #lastArchive: ArchiveNumber;
  #deletedBytes: number;
  #bucketFolder: BucketFolder | undefined;
  #moves = 0;

  constructor(state: State, { logStart, lastArchive, deletedBytes, bucketFolder }: Saved) {
    this.#bucketFolder = bucketFolder;
    this.#deletedBytes = deletedBytes;
    this.#state = state;
    this.#logStart = logStart;
    this.#lastArchive = lastArchive ?? { term: 0, serial: 0 };
  }

  get logStart(): LogIndex {
    return this.#logStart;
  }

  get lastArchive(): ArchiveNumber {
    return this.#lastArchive;
  }

  get bucketFolder(): BucketFolder {
    return this.#bucketFolder ?? UNCLAIMED;
  }

  /** Rises whenever messages may have left the place where a reader has found them. It is not saved. */
  get moves(): number {
    return this.#moves;
  }

  /** A running total of the bytes of all messages, deleted topics' included. Only differences have a meaning. */
  get storedBytes(): number {
    return this.#state.topics.all().reduce((sum, hosted) => sum + bytesOf(hosted), this.#deletedBytes);
  }

  save(): Saved {
    const lastArchive = this.#lastArchive.term === 0 ? undefined : this.#lastArchive;
    return {
      logStart: this.#logStart,
      lastArchive,
      deletedBytes: this.#deletedBytes,
      bucketFolder: this.#bucketFolder,
    };
  }

  /** Call this just before the topic is deleted. */
  forgetTopic(topic: string, entry: ApplyContext): void {
    const hosted = this.#state.topics.get(topic);
    if (hosted === undefined) return;
    this.#deletedBytes += bytesOf(hosted);
    this.#onArchivesChanged(entry);
  }

  /** The holds are checked again here, since a consumer group may have subscribed or gone back after the proposal. */
  expire({ topics, forced }: ExpireMessages): Result {
    let missed = 0;
    for (const { topic, topicId, revision, starts } of topics) {
      const hosted = this.#state.topics.get(topic, topicId);
      if (hosted?.topic?.revision !== revision) continue;
      const held = forced ? hosted.queueEnds : firstHeldOffsets(this.#state, hosted);
      for (const { queueId, offset, throughIndex } of starts) {
        const count = offset - (hosted.queueStarts[queueId] ?? Infinity);
        if (count <= 0 || offset > (held[queueId] ?? 0)) continue;
        if (forced) hosted.forciblyDeleted += count;
        missed += this.#moveStart(hosted, queueId, offset, throughIndex);
      }
    }
    return { kind: "expired", missed };
  }

  truncatePrefix(command: TruncatePrefix, entry: ApplyContext): Result {
    if (command.index <= this.#logStart) return DONE;
    for (const { topic, topicId, offsets } of command.topics) {
      const hosted = this.#state.topics.get(topic, topicId);
      if (hosted === undefined) continue;
      offsets.forEach((start, queueId) => this.#moveStart(hosted, queueId, start, command.index));
    }
    return this.trimLog({ ...command, archives: undefined }, entry);
  }

  trimLog({ index, term, topics, archives }: TrimLog, entry: ApplyContext): Result {
    if (index <= this.#logStart) return DONE;
    this.#logStart = index;
    this.#moves++;
    for (const { topic, topicId, offsets } of topics) {
      const starts = this.#state.topics.get(topic, topicId)?.queueLogStarts ?? [];
      offsets.forEach((start, queueId) => (starts[queueId] = start));
    }
    if (archives !== undefined) this.changeArchives(archives, entry);
    const oldest = this.#state.topics.all().map((hosted) => (hosted.archives[0]?.firstIndex ?? Infinity) - 1);
    this.#state.time.expire(oldest.reduce((a, b) => Math.min(a, b), index));
    entry.observe({
      kind: "trimmed",
      start: { index, term, decidedAt: entry.index, state: Buffer.from(entry.records) },
    });
    return DONE;
  }

  changeArchives({ topics, last }: ChangeArchives, entry: ApplyContext): Result {
    for (const { topic, topicId, removed, added } of topics) {
      const hosted = this.#state.topics.get(topic, topicId);
      if (hosted === undefined) continue;
      const names = new Set(removed);
      const kept = hosted.archives.filter(({ name }) => !names.has(name));
      hosted.archives = [...kept, ...added].toSorted((a, b) => a.lastIndex - b.lastIndex);
    }
    this.#lastArchive = last ?? this.#lastArchive;
    this.#onArchivesChanged(entry);
    return DONE;
  }

  markUploaded({ topic, name, folder }: MarkUploaded, entry: ApplyContext): Result {
    const archive = this.#state.topics.get(topic)?.archives.find((each) => each.name === name);
    if (archive === undefined) return DONE;
    archive.uploadedTo = folder;
    this.#onArchivesChanged(entry);
    return DONE;
  }

  claimFolder({ token, moves }: ClaimFolder, entry: ApplyContext): Result {
    const before = this.bucketFolder;
    this.#bucketFolder = moves
      ? { claims: [], suffix: token, moves: before.moves + 1 }
      : { ...before, claims: [...before.claims, token].slice(-REMEMBERED_CLAIMS) };
    if (moves) this.#onArchivesChanged(entry);
    return DONE;
  }

  #onArchivesChanged({ observe }: ApplyContext): void {
    this.#moves++;
    observe({ kind: "archives" });
  }

  /**
   * The dead letters before `start` are gone. Returns how many redriven messages are lost with them, because their
   * originals have expired too.
   */
  forgetLettersBefore(deadLetterTopic: string, start: number): number {
    const { topics, subscriptions, settledLetters } = this.#state;
    settledLetters.forgetBefore(deadLetterTopic, start);
    let missed = 0;
    for (const { topic, queues } of subscriptions.ofGroup(deadLetterGroup(deadLetterTopic))) {
      const starts = topics.get(topic)?.queueStarts ?? [];
      for (const [queueId, queue] of queues.entries()) missed += queue.loseLettersBefore(start, starts[queueId] ?? 0);
    }
    return missed;
  }

  #moveStart(hosted: HostedTopic, queueId: number, start: number, throughIndex: LogIndex): number {
    const topic = hosted.topic?.name ?? "";
    hosted.queueStarts[queueId] = start;
    hosted.queueExpiredThrough[queueId] = throughIndex;
    if (isDeadLetterTopic(topic)) this.#state.groups.ofDeadLetterTopic(topic)?.redriven.add(0, start);
    const lost = isDeadLetterTopic(topic) ? this.forgetLettersBefore(topic, start) : 0;
    const subscriptions = this.#state.subscriptions.ofTopic(topic);
    return subscriptions.reduce((missed, { queues }) => missed + (queues[queueId]?.expireBefore(start) ?? 0), lost);
  }
}

function bytesOf({ queueBytes }: HostedTopic): number {
  return queueBytes.reduce((sum, bytes) => sum + bytes, 0);
}
