/** Reads a RocketMQ cluster's topics and consumer groups, and decides which of them a migration takes. */
import { checkName, isDeadLetterTopic, messageOf, PERM } from "@ordomq/protocol";
import { parseLenientBody, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { z } from "zod";
import { mapConcurrently } from "../concurrently.js";
import { type BrokerState, readBrokerState, type SourceQueue, type SourceTopic } from "../source/broker-state.js";
import { isSystemGroup, isSystemTopic, READER_GROUP } from "../source/names.js";
import type { SourceCluster } from "../source/source-cluster.js";
import type { SourceShard } from "./layout.js";

const routeSchema = z.object({ orderTopicConf: z.string().optional() });

export interface Selection {
  /** By default, all but RocketMQ's own. */
  readonly topics?: readonly string[] | undefined;
  readonly skipTopics?: readonly string[] | undefined;
}

type TopicOnBroker = SourceTopic & { readonly broker: BrokerState };

export interface SurveyedTopic {
  readonly name: string;
  readonly order: "strict" | "normal";
  /** RocketMQ 5's gRPC clients hash their message groups over its queues. */
  readonly fifo: boolean;
  readonly copies: readonly TopicOnBroker[];
}

export class Survey {
  readonly brokers: readonly BrokerState[];
  /** The selected topics, by name. */
  readonly topics = new Map<string, SurveyedTopic>();
  readonly #selection: Selection;

  private constructor(brokers: readonly BrokerState[], clusters: readonly string[], selection: Selection) {
    this.brokers = brokers;
    this.#selection = selection;
    const brokerNames = brokers.map(({ name }) => name);
    for (const name of [...new Set(brokers.flatMap(({ topics }) => [...topics.keys()]))].toSorted()) {
      if (isSystemTopic(name, clusters, brokerNames) || !this.selects(name)) continue;
      const copies = brokers.flatMap((broker) => {
        const copy = broker.topics.get(name);
        return copy === undefined || copy.readQueueNums + copy.writeQueueNums === 0 ? [] : { ...copy, broker };
      });
      const fifo = copies.some(({ attributes }) => attributes?.get("message.type") === "FIFO");
      const order = fifo || copies.some((copy) => copy.order) ? "strict" : "normal";
      if (copies.length > 0) this.topics.set(name, { name, order, fifo, copies });
    }
  }

  static async take(source: SourceCluster, selection: Selection): Promise<Survey> {
    await source.onNameServer(() => source.refresh());
    const brokers = await mapConcurrently(source.brokerNames, 8, (name) => readBrokerState(source, name));
    return new Survey(brokers, source.clusters, selection);
  }

  get deadLetterQueues(): SourceQueue[] {
    return this.queuesOf((topic) => isDeadLetterTopic(topic) && this.selects(topic));
  }

  queuesOf(matches: (topic: string) => boolean): SourceQueue[] {
    return this.brokers.flatMap(({ name: brokerName, topics }) =>
      [...topics].flatMap(([topic, { readQueueNums }]) =>
        Array.from({ length: matches(topic) ? readQueueNums : 0 }, (_, queueId) => ({ brokerName, topic, queueId })),
      ),
    );
  }

  /** A dead-letter topic is selected unless it is skipped. Each of its letters then goes with its own topic. */
  selects(topic: string): boolean {
    const { topics, skipTopics = [] } = this.#selection;
    return !skipTopics.includes(topic) && (topics === undefined || topics.includes(topic) || isDeadLetterTopic(topic));
  }

  /** The consumer groups that have offsets in these topics. Unless topics are named, also those that have none at all. */
  groupsOf(topics: ReadonlySet<string>): string[] {
    const progress = this.brokers.flatMap((broker) => broker.progress);
    const active = new Set(progress.flatMap(({ group, topic }) => (topic.startsWith("%") ? [] : group)));
    const idle = this.brokers.flatMap(({ groups }) => [...groups.keys()]).filter((group) => !active.has(group));
    const reading = progress.flatMap(({ group, topic }) => (topics.has(topic) ? group : []));
    const all = [...reading, ...(this.#selection.topics === undefined ? idle : [])];
    return [...new Set(all)].filter((group) => !isSystemGroup(group)).toSorted();
  }

  /** Describes whatever must be changed or skipped before a migration can run. */
  obstacles(): string[] {
    const found = (this.#selection.topics ?? []).flatMap((name) =>
      this.topics.has(name) || !this.selects(name) ? [] : `RocketMQ has no topic ${name} that can be copied`,
    );
    for (const { name, groups, config, topics } of this.brokers) {
      if (groups.get(READER_GROUP)?.consumeEnable !== true)
        found.push(
          `the consumer group ${READER_GROUP}, under which messages are read, is missing or disabled on ${name}`,
        );
      if ((Number(config.get("brokerPermission") ?? PERM.read) & PERM.read) === 0)
        found.push(`the brokerPermission of ${name} allows no reading`);
      for (const [topic, { perm }] of topics)
        if (isDeadLetterTopic(topic) && this.selects(topic) && (perm & PERM.read) === 0)
          found.push(`topic ${topic} is not readable on ${name}; give it perm 6, or use --skip-topic`);
    }
    for (const { name, copies } of this.topics.values()) {
      const problem = nameProblem("topic", name) ?? copies.map((copy) => problemOf(name, copy)).find(Boolean);
      if (problem !== undefined) found.push(`topic ${name} cannot be copied: ${problem}; --skip-topic leaves it out`);
    }
    return [
      ...found,
      ...this.groupsOf(new Set(this.topics.keys())).flatMap((group) => nameProblem("group", group) ?? []),
    ];
  }
}

/** The topic's queues in the order in which a producer lists them. */
export async function sourceShardsOf(
  source: SourceCluster,
  { name, order, copies }: SurveyedTopic,
): Promise<SourceShard[]> {
  // If no queue takes sends, the brokers or the topic are closed for the cut-over. What took sends before that counts.
  const tookSends = [takesSends, ({ perm }: TopicOnBroker) => (perm & PERM.write) !== 0].find((is) => copies.some(is));
  const shards = copies.map((copy) => ({
    brokerName: copy.broker.name,
    queues: copy.readQueueNums,
    writeQueues: (tookSends?.(copy) ?? true) ? copy.writeQueueNums : 0,
  }));
  if (shards.every(({ writeQueues }) => writeQueues === 0))
    return shards.map((shard) => ({ ...shard, writeQueues: shard.queues }));
  if (order === "normal") return shards;
  const route = await source.onNameServer((call) =>
    call(REQUEST.getRouteInfoByTopic, { topic: name }, [RESPONSE.topicNotExist]),
  );
  const listed = route.code === RESPONSE.success ? parseLenientBody(routeSchema, route.body).orderTopicConf : undefined;
  // A name server with `orderMessageEnable` dictates the list to producers.
  const dictated = (listed?.split(";") ?? []).flatMap((item) => {
    const [brokerName, count] = item.split(":");
    const shard = shards.find((each) => each.brokerName === brokerName);
    return shard === undefined ? [] : { ...shard, writeQueues: Math.min(shard.queues, Number(count) || 0) };
  });
  if (dictated.length === 0) return shards;
  const others = shards.filter(({ brokerName }) => !dictated.some((each) => each.brokerName === brokerName));
  return [...dictated, ...others.map((shard) => ({ ...shard, writeQueues: 0 }))];
}

export function takesSends({ perm, broker }: TopicOnBroker): boolean {
  return (perm & Number(broker.config.get("brokerPermission") ?? PERM.write) & PERM.write) !== 0;
}

function problemOf(
  name: string,
  { broker, perm, readQueueNums, writeQueueNums, attributes }: TopicOnBroker,
): string | undefined {
  if (broker.staticTopics.has(name)) return "it is a static topic";
  if (attributes?.get("queue.type") === "BatchCQ") return "its queues store batches whole (BatchCQ)";
  if ((perm & PERM.read) === 0) return `its perm on ${broker.name} allows no reading`;
  return writeQueueNums > readQueueNums ? `it has more write queues than read queues on ${broker.name}` : undefined;
}

function nameProblem(kind: "topic" | "group", name: string): string | undefined {
  try {
    checkName(kind, name);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}
