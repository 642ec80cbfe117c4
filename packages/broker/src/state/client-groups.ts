/** Holds the members, filters and retry queue of each client-assigned consumer group. */
import type { ClientGroupSnapshot, ClientMember, RetryQueueEntry, TopicFilter } from "@ordomq/protocol";
import { ClientQueue } from "./client-queue.js";
import { DONE, refused, type Result } from "./result.js";

const MAX_MEMBERS = 10_000;
/** The limit on the size of all members and filters of a broker group, in bytes. */
const MAX_SIZE = 16 * 1024 * 1024;
/** What a record takes beside its text. */
const OVERHEAD = 64;

/**
 * A view in which due retries and redriven dead letters have offsets of their own, so that clients can pull them. An
 * entry only points at its message, and counts while the message's queue points back at it.
 */
export interface RetryQueue {
  readonly client: ClientQueue;
  /** The committed offset, which is that of the first entry. */
  start: number;
  readonly entries: RetryQueueEntry[];
}

export interface ClientGroup {
  readonly name: string;
  readonly members: Map<string, ClientMember>;
  /** The newest filter of each topic. They outlast the members, since a client may pull before its next heartbeat. */
  filters: Map<string, TopicFilter>;
  /** The last member to join was broadcasting. */
  broadcasting: boolean;
  readonly retries: RetryQueue;
}

export function filterOf({ subscriptions }: ClientMember, topic: string): TopicFilter | undefined {
  return subscriptions.find((each) => each.topic === topic);
}

export class ClientGroups {
  readonly #byName = new Map<string, ClientGroup>();
  #size = 0;

  constructor(saved: readonly ClientGroupSnapshot[]) {
    for (const { group: name, members, filters, broadcasting, retryQueue, retryStart, retryEntries } of saved) {
      this.#byName.set(name, {
        name,
        members: new Map(members.map((member) => [member.clientId, member])),
        filters: new Map(filters.map((filter) => [filter.topic, filter])),
        broadcasting,
        retries: { client: new ClientQueue(retryQueue), start: retryStart, entries: retryEntries },
      });
      this.#size += members.reduce((sum, member) => sum + sizeOfMember(member), sizeOfFilters(filters));
    }
  }

  get count(): number {
    return this.#byName.size;
  }

  save(): ClientGroupSnapshot[] {
    return [...this.all()].map(({ name, members, filters, broadcasting, retries }) => ({
      group: name,
      members: [...members.values()],
      filters: [...filters.values()],
      broadcasting,
      retryQueue: retries.client.save(),
      retryStart: retries.start,
      retryEntries: retries.entries,
    }));
  }

  all(): IterableIterator<ClientGroup> {
    return this.#byName.values();
  }

  get(name: string): ClientGroup | undefined {
    return this.#byName.get(name);
  }

  membersOf(name: string): ClientMember[] {
    return [...(this.get(name)?.members.values() ?? [])];
  }

  /** Whether a member that shares the consumer group's offsets passes the test. */
  hasClustering(name: string, test: (member: ClientMember) => boolean = (): boolean => true): boolean {
    for (const member of this.get(name)?.members.values() ?? []) if (!member.broadcasting && test(member)) return true;
    return false;
  }

  /** A member that is no push consumer, and names no topic, chooses its own queues, and may pull any. */
  consumes(name: string, topic: string): boolean {
    return this.hasClustering(name, (member) =>
      member.subscriptions.length === 0 ? !member.push : filterOf(member, topic) !== undefined,
    );
  }

  ensure(name: string): ClientGroup {
    const present = this.get(name);
    if (present !== undefined) return present;
    const retries = { client: new ClientQueue(), start: 0, entries: [] };
    // A client may come with an offset in the retry queue of another cluster, or of a deleted consumer group.
    retries.client.raiseFence(0);
    const group = { name, members: new Map(), filters: new Map(), broadcasting: false, retries };
    this.#byName.set(name, group);
    return group;
  }

  join(name: string, member: ClientMember): Result {
    const members = this.get(name)?.members;
    const earlier = members?.get(member.clientId);
    const growth = sizeOfMember(member) - (earlier === undefined ? 0 : sizeOfMember(earlier));
    if (earlier === undefined && (members?.size ?? 0) >= MAX_MEMBERS)
      return refused("LIMIT_EXCEEDED", `a consumer group has at most ${MAX_MEMBERS} members`);
    if (growth > 0 && this.#size + growth > MAX_SIZE)
      return refused("LIMIT_EXCEEDED", `a broker group holds at most ${MAX_SIZE} bytes of members and filters`);
    const group = this.ensure(name);
    group.members.set(member.clientId, member);
    group.broadcasting = member.broadcasting;
    this.#size += growth;
    this.#chooseFilters(group);
    return DONE;
  }

  leave(name: string, clientId: string): void {
    const group = this.get(name);
    const member = group?.members.get(clientId);
    if (group === undefined || member === undefined) return;
    group.members.delete(clientId);
    this.#size -= sizeOfMember(member);
    if (group.members.size > 0) this.#chooseFilters(group);
  }

  /** Does nothing while the consumer group has members. */
  delete(name: string): void {
    const group = this.get(name);
    if (group?.members.size !== 0) return;
    this.#size -= sizeOfFilters([...group.filters.values()]);
    this.#byName.delete(name);
  }

  #chooseFilters(group: ClientGroup): void {
    const filters = new Map<string, TopicFilter>();
    for (const { subscriptions } of group.members.values()) {
      for (const each of subscriptions)
        if (each.version >= (filters.get(each.topic)?.version ?? 0)) filters.set(each.topic, each);
    }
    this.#size += sizeOfFilters([...filters.values()]) - sizeOfFilters([...group.filters.values()]);
    group.filters = filters;
  }
}

function sizeOfMember({ clientId, address, subscriptions }: ClientMember): number {
  return 4 * OVERHEAD + Buffer.byteLength(clientId + address) + sizeOfFilters(subscriptions);
}

function sizeOfFilters(filters: readonly TopicFilter[]): number {
  const texts = filters.map(({ topic, filter }) => topic + (filter?.tags ?? "") + (filter?.sql ?? ""));
  return texts.reduce((sum, text) => sum + OVERHEAD + Buffer.byteLength(text), 0);
}
