/** The calls that a migration makes to the leaders of the OrdoMQ cluster. */
import type { Client } from "@ordomq/client";
import {
  asBuffer,
  BrokerDefinition,
  type Found,
  LIMITS,
  OperatorDefinition,
  type QueueStatus,
  type RequestHeader,
  splitRecords,
  type Topic,
} from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import type { Method } from "@ordomq/transport";

/** How long a call is held while a broker group has no leader. */
export const TARGET_TIMEOUT_MS = 300_000;

export interface TargetQueue {
  readonly brokerName: string;
  readonly topic: string;
  readonly queueId: number;
}

export interface StoredRecord {
  readonly offset: number;
  readonly record: Buffer;
}

export class TargetCluster {
  readonly routing: Cluster;
  readonly admin: Client["admin"];

  constructor(routing: Cluster, admin: Client["admin"]) {
    this.routing = routing;
    this.admin = admin;
  }

  get deadlineAtMs(): number {
    return this.routing.clock.now() + TARGET_TIMEOUT_MS;
  }

  call<Request extends { header: RequestHeader | undefined }, Reply>(
    brokerName: string,
    method: Method<Request, Reply>,
    requestOf: (header: RequestHeader) => NoInfer<Request>,
  ): Promise<Reply> {
    const group = this.routing.directory.group(brokerName);
    return group.call(method, requestOf(group.header), this.deadlineAtMs);
  }

  async topic(name: string): Promise<Topic | undefined> {
    return (await this.routing.topics.askLeaders(name, this.deadlineAtMs)).topic;
  }

  async queues(brokerName: string, topic: string): Promise<QueueStatus[]> {
    const { getTopicStatus } = OperatorDefinition.methods;
    return (await this.call(brokerName, getTopicStatus, (header) => ({ header, topic }))).queues;
  }

  /** Yields the queue's records from `from` up to `to`, or up to its end, a page at a time. */
  async *read(
    { brokerName, topic, queueId }: TargetQueue,
    from: number,
    to: number = Infinity,
  ): AsyncGenerator<StoredRecord[], void> {
    for (let next: number | undefined = from; next !== undefined && next < to;) {
      const value: number = next;
      const request = { topic, queueId, maxMessages: Math.min(LIMITS.prefetch, to - value), fromReplica: false };
      const reply = await this.call(brokerName, BrokerDefinition.methods.read, (header) => ({
        header,
        ...request,
        from: { at: { $case: "offset" as const, value } },
      }));
      yield reply.deliveries.flatMap(({ firstOffset, records }) =>
        splitRecords(asBuffer(records)).map((record, i) => ({ offset: firstOffset + i, record })),
      );
      next = reply.nextOffset;
    }
  }

  async recordAt(queue: TargetQueue, offset: number): Promise<Buffer | undefined> {
    for await (const [first] of this.read(queue, offset, offset + 1)) if (first?.offset === offset) return first.record;
    return undefined;
  }

  async findById(brokerName: string, topic: string, messageId: string): Promise<Found | undefined> {
    const { found } = await this.call(brokerName, BrokerDefinition.methods.find, (header) => ({
      header,
      topic,
      by: { $case: "messageId" as const, value: messageId },
      fromMs: 0,
      toMs: 0,
      maxMessages: 1,
      fromReplica: false,
    }));
    return found[0];
  }
}
