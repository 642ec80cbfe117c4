/** The series that describe a whole group. Only the serving leader has any, so that a sum counts each once. */
import { type Family, gauge, type Labels, type Sample } from "@ordomq/metrics";
import { deadLetterGroup, isDeadLetterTopic, isHostedBy } from "@ordomq/protocol";
import type { Office } from "../leader/office.js";
import type { Ages } from "./ages.js";
import { type Backlog, backlogsOf } from "./backlogs.js";
import { readerKey } from "./tally.js";

/** Of topics, of dead-letter topics and of backlogs: the largest so many each. */
export const MAX_LISTED = 2000;
/** rocketmq-exporter gives the ordinals of RocketMQ's MessageModel. */
const MESSAGE_MODEL = { broadcasting: "0", clustering: "1" } as const;

export async function groupMetrics(office: Office | null, ages: Ages): Promise<Family[]> {
  if (office === null) return [];
  const { tenure, context, premises } = office;
  const { config, tally } = context;
  const own = { cluster: config.clusterName, broker: config.brokerName };
  const allBacklogs = backlogsOf(tenure.state);
  const backlogs = allBacklogs.slice(0, MAX_LISTED);
  const ageOf = await ages.of(office, backlogs);
  if (tenure.ended) return [];

  const sizes = tenure.state.topics
    .all()
    .flatMap(({ topic, queueEnds }) =>
      topic && isHostedBy(topic, config.brokerName)
        ? { topic: topic.name, stored: queueEnds.reduce((sum, end) => sum + end, 0) }
        : [],
    )
    .toSorted((a, b) => b.stored - a.stored);
  const allTopics = sizes.filter(({ topic }) => !isDeadLetterTopic(topic));
  const allLetters = sizes.filter(({ topic }) => isDeadLetterTopic(topic));
  const [topics, letters] = [allTopics.slice(0, MAX_LISTED), allLetters.slice(0, MAX_LISTED)];
  const readerOf = ({ subscription: { topic, group } }: Backlog): Labels => ({ ...own, topic, group });
  const online = onlineConsumers(office, backlogs);
  const ofBroker = (value: number): Sample[] => [[{ ...own, brokerIP: config.advertisedAddress }, value]];
  return [
    gauge(
      "rocketmq_producer_tps",
      "Messages stored a second",
      topics.map(({ topic }) => [{ ...own, topic }, tally.stored.perSecond(topic)]),
    ),
    gauge(
      "rocketmq_producer_offset",
      "Messages ever stored",
      topics.map(({ topic, stored }) => [{ ...own, topic }, stored]),
    ),
    gauge(
      "rocketmq_consumer_tps",
      "Messages delivered a second",
      backlogs.map((each) => [readerOf(each), tally.delivered.perSecond(readerKey(each.subscription))]),
    ),
    gauge(
      "rocketmq_consumer_offset",
      "Messages acknowledged or passed over",
      backlogs.map((each) => [readerOf(each), each.acknowledged]),
    ),
    gauge(
      "rocketmq_group_diff",
      "Messages not yet acknowledged",
      backlogs.map(({ subscription, waiting }) => {
        const { group, topic, instance } = subscription;
        const countOfOnlineConsumers = String(online.get(readerKey(subscription)) ?? 0);
        const msgModel = MESSAGE_MODEL[instance === "" ? "clustering" : "broadcasting"];
        return [{ group, topic, countOfOnlineConsumers, msgModel }, waiting];
      }),
    ),
    gauge(
      "rocketmq_group_get_latency_by_storetime",
      "Age in milliseconds of the oldest message that is not yet acknowledged",
      [...ageOf].map(([backlog, ageMs]) => [readerOf(backlog), ageMs]),
    ),
    gauge(
      "rocketmq_topic_dlq_offset",
      "Dead letters ever stored",
      letters.map(({ topic, stored }) => [{ ...own, group: deadLetterGroup(topic) }, stored]),
    ),
    gauge("rocketmq_broker_tps", "Messages stored a second", ofBroker(tally.stored.perSecond())),
    gauge("rocketmq_broker_qps", "Messages delivered a second", ofBroker(tally.delivered.perSecond())),
    gauge(
      "rocketmq_brokeruntime_commitlog_disk_ratio",
      "Used share of the leader's disk",
      ofBroker(premises.disk.level.usedPercent / 100),
    ),
    gauge("ordomq_held_messages", "Delayed and half messages that are pending", [[own, tenure.state.heldMessages]]),
    gauge("ordomq_metrics_omitted", "What a scrape has left out, to stay small", [
      [{ ...own, kind: "topics" }, sizes.length - topics.length - letters.length],
      [{ ...own, kind: "backlogs" }, allBacklogs.length - backlogs.length],
      [{ ...own, kind: "ages" }, backlogs.length - ageOf.size],
    ]),
    ...replicaMetrics(office, own),
  ];
}

/** By `readerKey`. */
function onlineConsumers({ dispatcher }: Office, backlogs: readonly Backlog[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const group of new Set(backlogs.map(({ subscription }) => subscription.group))) {
    for (const key of dispatcher.roster.of(group).map(({ hello }) => readerKey(hello)))
      counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

function replicaMetrics({ steward, premises }: Office, own: Labels): Family[] {
  const { commitIndex } = premises.replica.status;
  const replicas = steward.members.map(({ member, ...report }) => ({
    labels: { ...own, replica: member?.id ?? "", seat: member?.seat ?? "" },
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
      replicas.map(({ labels, answering, recovering }) => [labels, answering && !recovering]),
    ),
  ];
}
