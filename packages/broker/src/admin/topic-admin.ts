import {
  checkName,
  type CreateTopicRequest,
  type EmptyReply,
  type GetTopicReply,
  isHostedBy,
  type QueueStatus,
  type RemoveTopicRequest,
  type Topic,
  type TopicList,
  type TopicStatus,
  type UpdateTopicRequest,
} from "@ordomq/protocol";
import { withCapacityLock } from "../leader/capacity.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { versionsOf } from "../state/generations.js";
import { errorOf } from "../state/result.js";
import { refusalOfChange } from "../state/topic-change.js";
import { nullIfDeleted, ONE_BATCH } from "../storage/message-reader.js";
import { checkAutoCreate, checkRevision, checkTopicCapacity, validateTopic } from "./validate-topic.js";

/** Creates, changes, deletes and describes this broker group's copy of each topic. */
export class TopicAdmin {
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #onChanged: (topic: string) => void;

  /** `onChanged` is called as a change or deletion is applied, before any later entry is. */
  constructor(leader: LeaderContext, logFormat: LogFormatGate, onChanged: (topic: string) => void) {
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#onChanged = onChanged;
  }

  get(name: string): GetTopicReply {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    const hosted = topics.get(name);
    const versions = hosted === undefined || topics.shardOf(name) === undefined ? [] : versionsOf(hosted);
    return { topic: hosted?.topic, onDemandQueues: context.config.autoCreateQueues, versions };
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
      const batches = await reader.batches({ topic: name, topicId, queueId }, end - 1, ONE_BATCH).catch(nullIfDeleted);
      queues.push({
        start: queueStarts[queueId] ?? 0,
        end,
        lastStoredAtMs: batches?.[0]?.timeMs ?? 0,
        scheduled: queueScheduled[queueId] ?? 0,
      });
    }
    return { topic, queues, subscribers: subscriptions.ofTopic(name) };
  }

  async create(request: Omit<CreateTopicRequest, "header">): Promise<Topic> {
    const { leadership, context } = this.#leader;
    const requested = validateTopic(request.topic, context.config.brokerName);
    const topic = request.onDemand ? { ...requested, revision: 0 } : requested;
    await withCapacityLock(this.#leader, async () => {
      if (leadership.state.topics.get(topic.name) === undefined) {
        if (request.onDemand) checkAutoCreate(topic, context.config);
        checkTopicCapacity(leadership.state, topic);
      }
      await leadership.commit({ $case: "createTopic", value: topic });
    });
    return leadership.state.topics.get(topic.name)?.topic ?? topic;
  }

  async update({ change, dryRun }: Omit<UpdateTopicRequest, "header">): Promise<EmptyReply> {
    const { leadership, context } = this.#leader;
    // A topic that is known here need not stay hosted here: the change may take it off this broker group.
    const known = leadership.state.topics.get(change?.topic?.name ?? "") !== undefined;
    const topic = validateTopic(change?.topic, known ? null : context.config.brokerName);
    const value = { topic, force: change?.force === true, allowReorder: change?.allowReorder === true };
    await this.#logFormat.require("changeTopic");
    return withCapacityLock(this.#leader, async () => {
      checkTopicCapacity(leadership.state, topic);
      const refusal = refusalOfChange(leadership.state, value);
      if (refusal !== null) throw errorOf(refusal);
      if (dryRun) return {};
      const result = await leadership.commitThen({ $case: "changeTopic", value }, (applied) => {
        this.#onChanged(topic.name);
        return applied;
      });
      if (result.kind === "refused") throw errorOf(result);
      return {};
    });
  }

  async remove({ topic, revision }: Omit<RemoveTopicRequest, "header">): Promise<EmptyReply> {
    const { leadership } = this.#leader;
    checkName("topic", topic);
    if (revision !== leadership.state.topics.get(topic)?.topic?.revision) checkRevision(revision);
    await this.#logFormat.require("deleteTopic");
    await leadership.commitThen({ $case: "deleteTopic", value: { topic, revision } }, () => this.#onChanged(topic));
    return {};
  }

  /**
   * Records the topics of other broker groups, which get no queues here. A strict topic is then not created a second
   * time while the broker groups that host it are down.
   */
  async recordForeign(offered: readonly Topic[]): Promise<void> {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    for (const topic of offered.map((each) => validateTopic(each, null))) {
      const known = topics.get(topic.name)?.topic;
      const hostedHere = [topic, known ?? topic].some((each) => isHostedBy(each, context.config.brokerName));
      if (hostedHere || topics.wasDeleted(topic)) continue;
      checkTopicCapacity(leadership.state, topic);
      if (known === undefined) {
        await leadership.commit({ $case: "createTopic", value: topic });
      } else if (known.revision < topic.revision) {
        await this.#logFormat.require("changeTopic");
        await leadership.commit({ $case: "changeTopic", value: { topic, force: false, allowReorder: false } });
      }
    }
  }
}
