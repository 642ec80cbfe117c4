/**
 * Reads an order key's history from the broker groups that have had the key.
 *
 * A queue takes no sends in a version until its keys' earlier hosts have adopted that version. So while the host of a
 * key knows no later version, no other broker group has a later message of that key.
 *
 * Each broker group applies its own retention, so a key can lose a later message before an earlier one. Once a host may
 * have lost one, the key's messages of earlier versions count as expired, or they would pass for its latest.
 */
import {
  type Delivery,
  formatPosition,
  invalid,
  type KeyPosition,
  LIMITS,
  OrdoError,
  type QueueMapVersion,
  type ReadKeyReply,
} from "@ordomq/protocol";
import type { Cluster } from "./cluster.js";
import { isInOneQueue, KeyHosts, type TopicHistory } from "./key-hosts.js";

export interface KeyQuery {
  readonly topic: string;
  readonly orderKey: string;
}

export interface HostedKeyMessage {
  readonly brokerName: string;
  readonly queueId: number;
  /** The version of the queue map under which it was stored. */
  readonly version: number;
  /** Exactly one message. Its position is made of `generation` and `firstOffset`. */
  readonly delivery: Delivery;
}

export interface KeyHistoryQuery extends KeyQuery {
  readonly after: KeyPosition | undefined;
  /** The most messages to fetch at a time from a broker group. */
  readonly pageSize?: number | undefined;
  /** How long each page may take, retries included. */
  readonly timeoutMs: number;
}

/** The key's last message. It sees every send that was acknowledged before the call. */
export async function lastOfKey(
  cluster: Cluster,
  { topic, orderKey }: KeyQuery,
  deadlineAtMs: number,
): Promise<HostedKeyMessage | null> {
  const hosts = await KeyHosts.of(cluster, topic, orderKey, deadlineAtMs);
  const last = await findLast(hosts, new Set(), null, 0, deadlineAtMs);
  hosts.checkStrict();
  return last;
}

/** What a leader has found in its own broker group. */
interface OwnLookUp extends Pick<ReadKeyReply, "expiredVersion"> {
  readonly brokerName: string;
  readonly own: HostedKeyMessage | null;
}

/** The key's last message, for a leader. It makes no call unless another broker group may have had the key since `own`. */
export function lastOfKeyAnywhere(
  cluster: Cluster,
  history: TopicHistory,
  orderKey: string,
  { brokerName, own, expiredVersion }: OwnLookUp,
  deadlineAtMs: number,
): Promise<HostedKeyMessage | null> {
  return findLast(new KeyHosts(cluster, history, orderKey), new Set([brokerName]), own, expiredVersion, deadlineAtMs);
}

/** Asks the key's hosts, the latest first, until none of the rest can have a later message than the one found. */
async function findLast(
  hosts: KeyHosts,
  asked: Set<string>,
  known: HostedKeyMessage | null,
  knownExpiredVersion: number,
  deadlineAtMs: number,
): Promise<HostedKeyMessage | null> {
  for (let last = known, expiredVersion = knownExpiredVersion; ;) {
    if (last !== null && last.version < expiredVersion) last = null;
    const version = last?.version ?? expiredVersion;
    // Since the upgrade from release 0.1.0, which began a generation, all of a key's messages have gone to its home.
    const isFinal =
      version === hosts.versions.at(-1)?.generation && last?.brokerName === hosts.home && isUpgraded(last);
    const candidates = hosts.versions.flatMap((each) =>
      isFinal || each.generation < version ? [] : hosts.hostsIn(each),
    );
    const brokerName = [...candidates, hosts.home].findLast((name) => !asked.has(name));
    if (brokerName === undefined) return last;
    asked.add(brokerName);
    const reply = await hosts.ask(brokerName, undefined, deadlineAtMs);
    expiredVersion = Math.max(expiredVersion, reply?.expiredVersion ?? 0);
    const [message] = messagesOf(brokerName, reply);
    if (message !== undefined && (last === null || compareHosts(message, last) > 0)) last = message;
  }
}

/**
 * The key's messages in order, through the last that was acknowledged before the read began. Without `after`, it begins
 * at the oldest that does not count as expired. It throws `MESSAGES_EXPIRED` if later ones may be missing.
 */
export async function* readKeyHistory(
  cluster: Cluster,
  query: KeyHistoryQuery,
): AsyncGenerator<HostedKeyMessage, void> {
  const { topic, orderKey, after, timeoutMs } = query;
  const hosts = await KeyHosts.of(cluster, topic, orderKey, cluster.clock.now() + timeoutMs);
  const read: Read = {
    ...query,
    hosts,
    hasBegun: after !== undefined,
    deadlineAtMs: () => cluster.clock.now() + timeoutMs,
  };
  // The first call tells the topic's history. If the topic has never changed, its reply is also the first page.
  const guess = await HostPages.open(read, hosts.home, 0, after);
  hosts.checkStrict();
  let version = hosts.versions.findLast(({ generation }) => generation <= (after?.generation ?? -1));
  if (after !== undefined && version === undefined) throw expired(read);
  version ??= await firstVersion(read, guess);
  for (let position = after; version !== undefined; position = undefined) {
    const { generation, shards } = version;
    const keyed = isInOneQueue(hosts.versions, version, position);
    const names = hosts.hostsIn({ ...version, keyed });
    // A broker group also leaves a topic if it never got a message, so only the host of `after` has certainly lost some.
    if (names.length === 0 && position !== undefined) throw expired(read);
    const pages = await Promise.all(
      names.map(async (name) =>
        generation === 0 && name === guess.brokerName && guess.isHosted
          ? guess
          : HostPages.open(read, name, generation, position),
      ),
    );
    yield* readVersion(read, pages, keyed ? undefined : position);
    const mayGetMore = ({ brokerName, latestVersion }: HostPages): boolean =>
      latestVersion <= generation &&
      hosts.isHost(brokerName) &&
      shards.some((shard) => shard.brokerName === brokerName);
    if (pages.some(mayGetMore)) return;
    // A version is forgotten once its messages have expired, and the ones after it may have gone with it.
    if (read.hasBegun && !hosts.versions.some((each) => each.generation === generation)) throw expired(read);
    version = hosts.versions.find((later) => later.generation > generation);
  }
}

/** The latest version in which the key may have lost messages, or else the oldest. */
async function firstVersion({ hosts, deadlineAtMs }: Read, guess: HostPages): Promise<QueueMapVersion | undefined> {
  const asked = new Set([guess.brokerName]);
  for (let { expiredVersion } = guess; ;) {
    const [first, ...later] = hosts.versions.filter(({ generation }) => generation >= expiredVersion);
    const brokerName = later.flatMap((each) => hosts.hostsIn(each)).findLast((name) => !asked.has(name));
    if (brokerName === undefined) return first;
    asked.add(brokerName);
    const reply = await hosts.ask(brokerName, undefined, deadlineAtMs());
    expiredVersion = Math.max(expiredVersion, reply?.expiredVersion ?? 0);
  }
}

interface Read extends KeyHistoryQuery {
  readonly hosts: KeyHosts;
  /** Whether the caller has a message of the key, after which none may be skipped. */
  hasBegun: boolean;
  /** The deadline of a call that begins now. */
  readonly deadlineAtMs: () => number;
}

/**
 * Merges the hosts' messages of one version. Only a version that is not keyed has several hosts, or has a `position` that
 * must be that of one of the key's messages.
 */
async function* readVersion(
  read: Read,
  pages: readonly HostPages[],
  position: KeyPosition | undefined,
): AsyncGenerator<HostedKeyMessage, void> {
  const [named] = pages.flatMap(({ after }) => after ?? []).toSorted(compareHosts);
  if (read.hasBegun && named === undefined && pages.some((each) => each.expired)) throw expired(read);
  if (position !== undefined && named === undefined) {
    const text = formatPosition(position.generation, position.offset);
    throw invalid(`after must be the position of one of the key's messages in topic ${read.topic}, and ${text} is not`);
  }
  for (;;) {
    let first: { readonly host: HostPages; readonly message: HostedKeyMessage } | undefined;
    for (const host of pages) {
      const message = await host.peek();
      if (message && (first === undefined || compareHosts(message, first.message) < 0)) first = { host, message };
    }
    if (first === undefined) return;
    const { host, message } = first;
    host.advance();
    read.hasBegun = true;
    if (named === undefined || named.brokerName === host.brokerName || compareHosts(message, named) > 0) yield message;
  }
}

/** One broker group's messages of one version, fetched a page at a time. */
class HostPages {
  readonly brokerName: string;
  /** These five are as of the first page. */
  readonly isHosted: boolean;
  readonly latestVersion: number;
  readonly expiredVersion: number;
  readonly expired: boolean;
  readonly after: HostedKeyMessage | undefined;
  readonly #read: Read;
  readonly #version: number;
  #reply: ReadKeyReply | null;
  #messages: HostedKeyMessage[];
  #taken = 0;

  private constructor(
    read: Read,
    brokerName: string,
    version: number,
    reply: ReadKeyReply | null,
    knownVersion: number,
  ) {
    this.brokerName = brokerName;
    this.isHosted = reply !== null;
    // A broker group that lacks the topic may have left it after this version, and be about to get it again.
    this.latestVersion = reply?.versions.at(-1)?.generation ?? knownVersion;
    this.expiredVersion = reply?.expiredVersion ?? 0;
    this.expired = reply?.expired ?? false;
    [this.after] = messagesOf(brokerName, { messages: reply?.after ? [reply.after] : [] });
    this.#read = read;
    this.#version = version;
    this.#reply = reply;
    this.#messages = messagesOf(brokerName, reply);
  }

  static async open(
    read: Read,
    brokerName: string,
    version: number,
    after: KeyPosition | undefined,
  ): Promise<HostPages> {
    const page = { version, after, cursor: undefined, maxMessages: read.pageSize ?? LIMITS.foundMessages };
    const knownVersion = read.hosts.versions.at(-1)?.generation ?? 0;
    const reply = await read.hosts.ask(brokerName, page, read.deadlineAtMs());
    return new HostPages(read, brokerName, version, reply, knownVersion);
  }

  async peek(): Promise<HostedKeyMessage | undefined> {
    const { hosts, pageSize: maxMessages = LIMITS.foundMessages, deadlineAtMs } = this.#read;
    while (this.#taken === this.#messages.length && this.#reply?.next !== undefined) {
      const page = { version: this.#version, after: undefined, cursor: this.#reply.next, maxMessages };
      this.#reply = await hosts.ask(this.brokerName, page, deadlineAtMs());
      if (this.#reply === null || this.#reply.expired) throw expired(this.#read);
      this.#messages = messagesOf(this.brokerName, this.#reply);
      this.#taken = 0;
    }
    return this.#messages[this.#taken];
  }

  advance(): void {
    this.#taken++;
  }
}

function messagesOf(brokerName: string, reply: Pick<ReadKeyReply, "messages"> | null): HostedKeyMessage[] {
  return (reply?.messages ?? []).flatMap(({ queueId, version, delivery }) =>
    delivery === undefined ? [] : { brokerName, queueId, version, delivery },
  );
}

/** Orders messages of different broker groups. Within a version that is not keyed, only their clocks can tell. */
function compareHosts(a: HostedKeyMessage, b: HostedKeyMessage): number {
  return (
    a.version - b.version ||
    Number(isUpgraded(a)) - Number(isUpgraded(b)) ||
    a.delivery.storedAtMs - b.delivery.storedAtMs ||
    (a.brokerName < b.brokerName ? -1 : 1)
  );
}

function isUpgraded({ delivery }: HostedKeyMessage): boolean {
  return delivery.generation > 0;
}

function expired({ topic }: KeyQuery): OrdoError {
  const problem = `retention has deleted messages of topic ${topic} after the position that the read had reached`;
  return new OrdoError(
    "MESSAGES_EXPIRED",
    `${problem}, and some may have had this key; read without "after" to get the rest`,
  );
}
