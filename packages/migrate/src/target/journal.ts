/**
 * A migration keeps its state in a topic of the target, so that it can go on from any machine. Each run records its
 * producer sessions there before it writes anything else, and ends those of all earlier runs. No late write of a killed
 * run can therefore be stored after the next run has looked at a queue.
 */
import { decodeRecord, encodeRecord, invalid, OrdoError, planTopic, type Topic } from "@ordomq/protocol";
import { type Cut, type Entry, entrySchema, type TopicEntry } from "./journal-entries.js";
import type { TargetCluster } from "./target-cluster.js";
import { WriteSession } from "./write-session.js";

export const JOURNAL_TOPIC = "%MIGRATE%";

export class Journal {
  /** The broker groups that take the copies, sorted. The first also has the entries that are not about sessions. */
  readonly hosts: readonly string[];
  /** By creation id. */
  readonly topics = new Map<string, TopicEntry>();
  readonly finished = new Set<string>();
  /** A cut-over that has begun and not ended, and the number of its delayed messages once they are copied. */
  unfinished: { readonly cut: Cut; readonly delayed: number | null } | null = null;
  readonly #target: TargetCluster;
  readonly #topic: Topic;
  readonly #sessions = new Map<string, WriteSession>();
  /** How far the first host's entries have been applied. */
  #nextOffset = 0;
  #latestSession = "";

  private constructor(target: TargetCluster, topic: Topic) {
    this.#target = target;
    this.#topic = topic;
    this.hosts = topic.shards.map(({ brokerName }) => brokerName);
  }

  /** Writes nothing. `cluster` chooses the hosts of a journal that does not exist yet. */
  static async read(target: TargetCluster, cluster: string | undefined): Promise<Journal> {
    const topic = await target.topic(JOURNAL_TOPIC);
    const journal = new Journal(target, topic ?? (await planJournal(target, cluster)));
    if (topic?.open === true) await journal.#catchUp();
    return journal;
  }

  async takeOver(): Promise<void> {
    const { routing, deadlineAtMs } = this.#target;
    if (!this.#topic.open) await routing.topics.create(this.#topic, deadlineAtMs, false);
    for (const host of this.hosts) {
      const session = await WriteSession.open(routing, host);
      this.#sessions.set(host, session);
      await this.#append(host, { kind: "session", id: session.id });
      let open: string[] = [];
      for await (const [, entry] of this.#entries(host, 0)) {
        if (entry.kind === "session") open.push(entry.id);
        if (entry.kind === "takeover") open = open.slice(Math.max(0, open.indexOf(entry.id)));
      }
      for (const id of open.slice(0, Math.max(0, open.indexOf(session.id)))) await WriteSession.end(routing, host, id);
      await this.#append(host, { kind: "takeover", id: session.id });
    }
    await this.#catchUp();
  }

  sessionOn(host: string): WriteSession {
    const session = this.#sessions.get(host);
    if (session === undefined) throw new OrdoError("INTERNAL", `the migration has no session on ${host}`);
    return session;
  }

  /** The caller makes one call at a time. */
  async write(entry: Entry): Promise<void> {
    await this.#append(this.hosts[0] ?? "", entry);
    await this.#catchUp();
  }

  /** Throws if a later run has begun. Call it before a change that does not go through a session. */
  async checkLatest(): Promise<void> {
    await this.#catchUp();
    if (this.#latestSession !== this.sessionOn(this.hosts[0] ?? "").id)
      throw new OrdoError("SESSION_EXPIRED", "a later run has begun");
  }

  close(): void {
    for (const session of this.#sessions.values()) session.close();
  }

  async #append(host: string, entry: Entry): Promise<void> {
    const { random, clock } = this.#target.routing;
    const header = { messageId: random.id(), bornAtMs: clock.wallNow(), keys: [], properties: {} };
    const unset = { orderKey: undefined, tag: undefined, dedupKey: undefined };
    const record = encodeRecord({ ...header, ...unset }, JSON.stringify(entrySchema.parse(entry)));
    await this.sessionOn(host).append({ topic: JOURNAL_TOPIC, queueMapId: this.#topic.queueMapId, queueId: 0 }, [
      record,
    ]);
  }

  async #catchUp(): Promise<void> {
    for await (const [offset, entry] of this.#entries(this.hosts[0] ?? "", this.#nextOffset)) {
      this.#apply(entry);
      this.#nextOffset = offset + 1;
    }
  }

  #apply(entry: Entry): void {
    if (entry.kind === "takeover") this.#latestSession = entry.id;
    if (entry.kind === "topic") this.topics.set(entry.topic.creationId, entry.topic);
    if (entry.kind === "cut") this.unfinished = { cut: entry.cut, delayed: null };
    if (entry.kind === "delayed" && this.unfinished !== null)
      this.unfinished = { ...this.unfinished, delayed: entry.count };
    if (entry.kind !== "finished") return;
    for (const creationId of entry.creationIds) this.finished.add(creationId);
    this.unfinished = null;
  }

  async *#entries(brokerName: string, from: number): AsyncGenerator<[number, Entry], void> {
    for await (const page of this.#target.read({ brokerName, topic: JOURNAL_TOPIC, queueId: 0 }, from))
      for (const { offset, record } of page) yield [offset, parseEntry(record, offset)];
  }
}

async function planJournal({ routing, deadlineAtMs }: TargetCluster, cluster: string | undefined): Promise<Topic> {
  const all = await routing.directory.registeredGroups(deadlineAtMs);
  const groups = all.filter(({ clusterName }) => clusterName === (cluster ?? clusterName));
  if (new Set(groups.map(({ clusterName }) => clusterName)).size !== 1)
    throw invalid(
      `give --cluster, which is one of: ${[...new Set(all.map(({ clusterName }) => clusterName))].join(", ")}`,
    );
  const topic = planTopic(
    JOURNAL_TOPIC,
    "normal",
    groups.map(({ name }) => ({ brokerName: name, queues: 1 })),
  );
  return { ...topic, retention: { forever: true, expireUnacknowledged: false } };
}

function parseEntry(record: Buffer, offset: number): Entry {
  try {
    return entrySchema.parse(JSON.parse(decodeRecord(record, 0).body.toString()));
  } catch {
    throw invalid(`offset ${offset} of topic ${JOURNAL_TOPIC} was not written by this release of ordo migrate`);
  }
}
