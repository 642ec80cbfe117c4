import {
  checkName,
  type CreateTopicRequest,
  type EmptyReply,
  type GetTopicReply,
  isHostedBy,
  type QueueStatus,
  RETENTION_FORMAT,
  type RemoveTopicRequest,
  type Topic,
  type TopicList,
  type TopicStatus,
} from "@ordomq/protocol";
import { withCapacityLock } from "../leader/capacity.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { versionsOf } from "../state/generations.js";
import { nullIfUnreadable, sizeFrom } from "../storage/queue-size.js";
import { type TopicChangeHooks, TopicChanges } from "./topic-changes.js";
import { checkSameRetention, loggableTopic, requireRetentionFormat, retentionElsewhere } from "./topic-retention.js";
import { checkAutoCreate, checkRevision, checkTopicCapacity, validateTopic } from "./validate-topic.js";

/** Creates, deletes and describes this broker group's copy of each topic. */
export class TopicAdmin {
  readonly changes: TopicChanges;
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #hooks: TopicChangeHooks;

  constructor(leader: LeaderContext, logFormat: LogFormatGate, hooks: TopicChangeHooks) {
    this.changes = new TopicChanges(leader, logFormat, hooks);
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#hooks = hooks;
  }

  get(name: string): GetTopicReply {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    const hosted = topics.get(name);
    const versions = hosted === undefined || topics.shardOf(name) === undefined ? [] : versionsOf(hosted);
    return {
      topic: hosted?.topic,
      onDemandQueues: context.config.autoCreateQueues,
      versions,
      logFormat: this.#logFormat.supported,
    };
  }

  list(): TopicList {
    const { topics, subscriptions } = this.#leader.leadership.state;
    return {
      topics: topics.all().flatMap(({ topic }) => topic ?? []),
      topicSubscribers: subscriptions.topicSubscribers(),
    };
  }

  async status(name: string): Promise<TopicStatus> {
    const { leadership, reader } = this.#leader;
    const { topics, subscriptions } = leadership.state;
    const { topic, id: topicId = 0, queueEnds = [], queueStarts = [], queueScheduled = [] } = topics.get(name) ?? {};
    const queues: QueueStatus[] = [];
    for (const [queueId, end] of queueEnds.slice(0, topics.shardOf(name)?.readQueues).entries()) {
      const queue = { topic: name, topicId, queueId };
      const [last, { bytes, archivedBytes, isExact }] = await Promise.all([
        reader.batchAt(queue, end - 1).catch(nullIfUnreadable),
        sizeFrom(reader, queue, 0),
      ]);
      queues.push({
        start: queueStarts[queueId] ?? 0,
        end,
        lastStoredAtMs: last?.timeMs ?? 0,
        scheduled: queueScheduled[queueId] ?? 0,
        bytes,
        archivedBytes,
        bytesAreExact: isExact,
      });
    }
    return { topic, queues, subscribers: subscriptions.ofTopic(name) };
  }

  async create(request: Omit<CreateTopicRequest, "header">): Promise<Topic> {
    const { leadership, context } = this.#leader;
    const requested = validateTopic(request.topic, context.config.brokerName);
    const topic = { ...requested, revision: request.onDemand ? 0 : requested.revision };
    const known = (): Topic | undefined => leadership.state.topics.get(topic.name)?.topic;
    const checkNew = (): void => {
      if (request.onDemand) checkAutoCreate(requested, context.config);
      checkTopicCapacity(leadership.state, topic);
    };
    if (known() === undefined) {
      checkNew();
      if (leadership.state.format < RETENTION_FORMAT) topic.creationId = undefined;
      else if (topic.shards[0]?.brokerName === context.config.brokerName) topic.creationId ??= context.random.id();
      if (topic.open) topic.retention ??= await retentionElsewhere(this.#leader, topic);
    }
    await requireRetentionFormat(this.#logFormat, topic, context.config.brokerName);
    await withCapacityLock(this.#leader, async () => {
      const existing = known();
      if (existing === undefined) checkNew();
      else checkSameRetention(existing, topic);
      await leadership.commit({ $case: "createTopic", value: topic });
    });
    return known() ?? topic;
  }

  async remove({ topic, revision }: Omit<RemoveTopicRequest, "header">): Promise<EmptyReply> {
    const { leadership } = this.#leader;
    checkName("topic", topic);
    if (revision !== leadership.state.topics.get(topic)?.topic?.revision) checkRevision(revision);
    await this.#logFormat.require("deleteTopic");
    await leadership.commitThen({ $case: "deleteTopic", value: { topic, revision } }, () =>
      this.#hooks.onChanged(topic),
    );
    return {};
  }

  /**
   * Records the topics of other broker groups, which get no queues here. A strict topic is then not created a second
   * time while the broker groups that host it are down. It also catches up with changes of its own topics.
   */
  async recordForeign(offered: readonly Topic[]): Promise<void> {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    for (const topic of offered.map((each) => validateTopic(each, null))) {
      const known = topics.get(topic.name)?.topic;
      const hostedHere = [topic, known ?? topic].some((each) => isHostedBy(each, context.config.brokerName));
      if (topics.wasDeleted(topic)) continue;
      if (hostedHere) {
        await this.changes.exchange.catchUp(topic);
        continue;
      }
      checkTopicCapacity(leadership.state, topic);
      const record = await loggableTopic(this.#logFormat, topic, context.config.brokerName);
      if (known === undefined) {
        await leadership.commit({ $case: "createTopic", value: record });
      } else if (known.revision < topic.revision) {
        await this.#logFormat.require("changeTopic");
        await leadership.commit({ $case: "changeTopic", value: { topic: record, force: false, allowReorder: false } });
      }
    }
  }
}
