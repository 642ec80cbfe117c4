/** Answers the long polls of readers, which follow a topic with no consumer group and write nothing to the log. */
import {
  type FetchedQueue,
  type FetchReply,
  type FetchRequest,
  type HostedTopic,
  invalid,
  LIMITS,
  OrdoError,
  PERM,
  type Position,
} from "@ordomq/protocol";
import { BackgroundReads } from "../leader/background-reads.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { currentGeneration, versionsOf } from "../state/generations.js";
import type { StateEvent } from "../state/observer.js";
import { LookupLimiter } from "../storage/lookup-limiter.js";
import { FetchReader } from "./fetch/fetch-reader.js";
import { positionAt, predatesRejoin, type QueueRange, rangeOf } from "./fetch/queue-range.js";
import { isCurrent, WaitingFetches } from "./fetch/waiting-fetches.js";

/** The limits on the calls that are open at once, on the queues that they name, and on those that gather a reply. */
const MAX_OPEN = { calls: 10_000, queues: 1_000_000, reading: 8 } as const;
const MAX_WAIT_MS = 30_000;
/** The work of a call without its reads, in the scheduler's units. */
const WORK = { call: 50, queue: 0.5, search: 50 } as const;

type Request = Omit<FetchRequest, "header">;

/** All readers together are one client of the scheduler, so any number of them delay a consumer no more than one does. */
export class FetchService {
  readonly #leader: LeaderContext;
  readonly #waiting: WaitingFetches;
  /** It is not the limiter of the look-ups, which would then wait behind all the readers that one message wakes. */
  readonly #limiter = new LookupLimiter(MAX_OPEN.reading, MAX_OPEN.calls);
  readonly #open = { calls: 0, queues: 0 };
  readonly #archives: BackgroundReads;
  /** The topics of the fetches that wait for an archive. */
  readonly #awaitingArchives = new Set<string>();
  /** Counts the times that those were woken, so that a fetch notices a read that has ended during its turn. */
  #archiveChanges = 0;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.#waiting = new WaitingFetches(leader);
    this.#archives = new BackgroundReads(leader.context.clock, () => {
      this.#archiveChanges++;
      for (const topic of this.#awaitingArchives) this.#waiting.wake(topic);
      this.#awaitingArchives.clear();
    });
  }

  async fetch(request: Request): Promise<FetchReply> {
    const { queues, locate } = request;
    if (new Set(queues.map(({ queueId }) => queueId)).size < queues.length || queues.length > LIMITS.queuesPerShard)
      throw invalid(`a fetch names at most ${LIMITS.queuesPerShard} queues, and each of them once`);
    if (this.#open.calls >= MAX_OPEN.calls || this.#open.queues + queues.length > MAX_OPEN.queues) {
      const limits = `${MAX_OPEN.calls} readers at once, of ${MAX_OPEN.queues} queues in all`;
      throw new OrdoError("LIMIT_EXCEEDED", `${this.#leader.context.config.brokerName} serves at most ${limits}`);
    }
    this.#open.calls++;
    this.#open.queues += queues.length;
    try {
      return await (locate === undefined
        ? this.#poll(request)
        : this.#limiter.run(() => this.#locate(request, locate)));
    } finally {
      this.#open.calls--;
      this.#open.queues -= queues.length;
    }
  }

  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void {
    if (event.kind === "stored") this.#waiting.wake(event.queue.topic);
  }

  /** Call this as a change or the deletion of a topic is applied. */
  onTopicChanged(): void {
    this.#waiting.wakeOutdated();
  }

  async #poll(request: Request): Promise<FetchReply> {
    const { context, scheduler } = this.#leader;
    const reader = new FetchReader(this.#leader, this, this.#archives, request.filter);
    const untilMs = context.clock.now() + Math.min(request.waitMs, MAX_WAIT_MS);
    for (;;) {
      await scheduler.turn("consume", this, WORK.call + WORK.queue * request.queues.length);
      const hosted = this.#readable(request.topic);
      const archiveChanges = this.#archiveChanges;
      const ranges = hosted !== undefined && isCurrent(request, hosted) ? this.#changedRanges(hosted, request) : [];
      const reads = hosted !== undefined && ranges.length > 0;
      const queues = reads ? await this.#limiter.run(() => reader.read(request.topic, hosted, ranges)) : [];
      const awaited = reads ? reader.awaited : null;
      const unreadable = awaited?.problem;
      if (queues.length > 0)
        return { queues, topicId: hosted?.id ?? 0, topic: undefined, versions: [], generation: 0, unreadable };
      if (!isCurrent(request, hosted) || context.clock.now() >= untilMs)
        return { ...this.#describe(request, hosted), unreadable };
      if (awaited !== null && archiveChanges !== this.#archiveChanges) continue;
      // A message that was stored during the turn has woken nobody.
      if (reads && this.#changedRanges(hosted, request).length > ranges.length) continue;
      if (awaited !== null) this.#awaitingArchives.add(request.topic);
      await this.#waiting.wait(request, untilMs - context.clock.now());
    }
  }

  #changedRanges(hosted: HostedTopic, { topic, queues }: Request): QueueRange[] {
    const readQueues = this.#leader.leadership.state.topics.shardOf(topic)?.readQueues ?? 0;
    const predates = predatesRejoin(hosted, queues);
    return queues.flatMap((queue) => rangeOf(hosted, queue, queue.queueId < readQueues, predates) ?? []);
  }

  /** The ends and the versions are taken at one instant, so that the reader can tell whether a resize came between. */
  async #locate(request: Request, place: Position): Promise<FetchReply> {
    const { reader, scheduler } = this.#leader;
    const { topic } = request;
    await scheduler.turn("consume", this, WORK.call + WORK.queue * reader.state.topics.endsOf(topic).length);
    const hosted = this.#readable(topic);
    const reply = this.#describe(request, hosted);
    if (hosted === undefined) return reply;
    const queues = hosted.queueEnds.map((end, queueId): FetchedQueue => {
      const offset = place.at?.value === "first" ? (hosted.queueStarts[queueId] ?? 0) : end;
      const { next } = positionAt(hosted, queueId, end);
      return { queueId, deliveries: [], missed: 0, ...positionAt(hosted, queueId, offset), end: next };
    });
    for (const queue of place.at?.$case === "timeMs" ? queues : []) {
      await scheduler.turn("consume", this, WORK.search);
      const offset = await reader.offsetOf(reader.queue(topic, queue.queueId), place);
      if (offset < (queue.end?.offset ?? 0)) Object.assign(queue, positionAt(hosted, queue.queueId, offset));
    }
    return { ...reply, queues };
  }

  #readable(name: string): HostedTopic | undefined {
    const hosted = this.#leader.leadership.state.topics.get(name);
    if (hosted?.topic === undefined || (hosted.topic.perm & PERM.read) !== 0) return hosted;
    throw new OrdoError("PERMISSION_DENIED", `topic ${name} cannot be read while its perm is ${hosted.topic.perm}`);
  }

  #describe(request: Request, hosted: HostedTopic | undefined): FetchReply {
    const reply = { queues: [], topicId: hosted?.id ?? 0, topic: undefined, versions: [], generation: 0 };
    if (hosted === undefined || isCurrent(request, hosted)) return reply;
    return {
      ...reply,
      topic: hosted.topic,
      versions: versionsOf(hosted),
      generation: currentGeneration(hosted).number,
    };
  }
}
