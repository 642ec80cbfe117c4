/**
 * Builds the metrics that describe a whole broker group. Only the serving leader reports them, so that a sum over all
 * nodes counts each once.
 */
import { gauge, type Labels, type MetricFamily, type Sample } from "@ordomq/metrics";
import { deadLetterGroup, isDeadLetterTopic, isHostedBy } from "@ordomq/protocol";
import { subscriptionKey } from "../stats.js";
import type { BacklogAges } from "./backlog-ages.js";
import { type Backlog, backlogsOf } from "./backlogs.js";
import { retentionMetrics } from "./retention-metrics.js";
import type { MonitoredLeader } from "./sources.js";

/** A scrape lists at most this many topics, dead-letter topics and backlogs of each kind, choosing the largest. */
export const MAX_LISTED = 2000;
/** The label has the ordinal of RocketMQ's MessageModel, as in rocketmq-exporter. */
const MESSAGE_MODEL = { broadcasting: "0", clustering: "1" } as const;

export async function brokerGroupMetrics(leader: MonitoredLeader | null, ages: BacklogAges): Promise<MetricFamily[]> {
  if (leader === null) return [];
  const { leadership, context } = leader;
  const { config, stats } = context;
  const own = { cluster: config.clusterName, broker: config.brokerName };
  const allBacklogs = backlogsOf(leadership.state);
  const backlogs = allBacklogs.slice(0, MAX_LISTED);
  const [ageOf] = await Promise.all([ages.of(leader, backlogs), leader.backlogSizes.refresh()]);
  if (leadership.ended) return [];
  const retention = retentionMetrics(leader, own, MAX_LISTED);

  const sizes = leadership.state.topics
    .all()
    .flatMap(({ topic, queueEnds }) =>
      topic && isHostedBy(topic, config.brokerName)
        ? { topic: topic.name, stored: queueEnds.reduce((sum, end) => sum + end, 0) }
        : [],
    )
    .toSorted((a, b) => b.stored - a.stored);
  const allTopics = sizes.filter(({ topic }) => !isDeadLetterTopic(topic));
  const allDeadLetterTopics = sizes.filter(({ topic }) => isDeadLetterTopic(topic));
  const [topics, deadLetterTopics] = [allTopics.slice(0, MAX_LISTED), allDeadLetterTopics.slice(0, MAX_LISTED)];
  const labelsOf = ({ subscription: { topic, group } }: Backlog): Labels => ({ ...own, topic, group });
  const online = onlineConsumers(leader, backlogs);
  const ofBroker = (value: number): Sample[] => [[{ ...own, brokerIP: config.advertisedAddress }, value]];
  return [
    gauge(
      "rocketmq_producer_tps",
      "Messages stored a second",
      topics.map(({ topic }) => [{ ...own, topic }, stats.stored.perSecond(topic)]),
    ),
    gauge(
      "rocketmq_producer_offset",
      "Messages ever stored",
      topics.map(({ topic, stored }) => [{ ...own, topic }, stored]),
    ),
    gauge(
      "rocketmq_consumer_tps",
      "Messages delivered a second",
      backlogs.map((each) => [labelsOf(each), stats.delivered.perSecond(subscriptionKey(each.subscription))]),
    ),
    gauge(
      "rocketmq_consumer_offset",
      "Messages acknowledged or passed over",
      backlogs.map((each) => [labelsOf(each), each.acknowledged]),
    ),
    gauge(
      "rocketmq_group_diff",
      "Messages not yet acknowledged",
      backlogs.map(({ subscription, lag }) => {
        const { group, topic, instance } = subscription;
        const countOfOnlineConsumers = String(online.get(subscriptionKey(subscription)) ?? 0);
        const msgModel = MESSAGE_MODEL[instance === "" ? "clustering" : "broadcasting"];
        return [{ group, topic, countOfOnlineConsumers, msgModel }, lag];
      }),
    ),
    gauge(
      "rocketmq_group_get_latency_by_storetime",
      "Age in milliseconds of the oldest message that is not yet acknowledged",
      [...ageOf].map(([backlog, ageMs]) => [labelsOf(backlog), ageMs]),
    ),
    gauge(
      "rocketmq_topic_dlq_offset",
      "Dead letters ever stored",
      deadLetterTopics.map(({ topic, stored }) => [{ ...own, group: deadLetterGroup(topic) }, stored]),
    ),
    gauge("rocketmq_broker_tps", "Messages stored a second", ofBroker(stats.stored.perSecond())),
    gauge("rocketmq_broker_qps", "Messages delivered a second", ofBroker(stats.delivered.perSecond())),
    gauge(
      "rocketmq_brokeruntime_commitlog_disk_ratio",
      "Used share of the leader's disk",
      ofBroker(leader.disk.usedPercent / 100),
    ),
    gauge("ordomq_held_messages", "Delayed and half messages that are pending", [
      [own, leadership.state.scheduledMessages],
    ]),
    gauge("ordomq_metrics_omitted", "What a scrape has left out, to stay small", [
      [{ ...own, kind: "topics" }, sizes.length - topics.length - deadLetterTopics.length],
      [{ ...own, kind: "backlogs" }, allBacklogs.length - backlogs.length],
      [{ ...own, kind: "ages" }, backlogs.length - ageOf.size],
      [{ ...own, kind: "sizes" }, retention.omitted],
    ]),
    ...retention.families,
    ...outboxMetrics(leader, own),
    ...replicaMetrics(leader, own),
  ];
}

/** Counts the connected consumers by `subscriptionKey`. */
function onlineConsumers(leader: MonitoredLeader, backlogs: readonly Backlog[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const group of new Set(backlogs.map(({ subscription }) => subscription.group))) {
    for (const key of leader.consumerTopics(group).map((topic) => subscriptionKey({ group, topic })))
      counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

function outboxMetrics({ leadership }: MonitoredLeader, own: Labels): MetricFamily[] {
  const { outbox } = leadership.state;
  const outboxes = outbox.all();
  const oldestAtMs = outboxes.reduce(
    (least, { items }) => Math.min(least, items[0]?.addedAtMs ?? least),
    leadership.wallMs,
  );
  return [
    gauge("ordomq_outbox_messages", "Emitted messages that wait to be forwarded to their topics", [
      [own, outboxes.reduce((sum, { messages }) => sum + messages, 0)],
    ]),
    gauge("ordomq_outbox_bytes", "The size of those messages, as the limits of the outbox count it", [
      [own, outbox.bytes],
    ]),
    gauge("ordomq_outbox_age_seconds", "How long the oldest of those messages has waited", [
      [own, (leadership.wallMs - oldestAtMs) / 1000],
    ]),
  ];
}

function replicaMetrics(leader: MonitoredLeader, own: Labels): MetricFamily[] {
  const { commitIndex } = leader;
  const replicas = leader.members().map(({ member, ...report }) => ({
    labels: { ...own, replica: member?.id ?? "", seat: member?.role ?? "" },
    ...report,
  }));
  return [
    gauge(
      "ordomq_raft_replica_lag_entries",
      "Committed entries that the member is not known to have on its disk",
      replicas.map(({ labels, matchIndex }) => [labels, Math.max(0, commitIndex - matchIndex)]),
    ),
    gauge(
      "ordomq_raft_replica_up",
      "1 if the member answers the leader and has not lost its store",
      replicas.map(({ labels, reachable, recovering }) => [labels, reachable && !recovering]),
    ),
  ];
}
