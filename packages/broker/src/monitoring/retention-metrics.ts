/** Builds a broker group's metrics of retention: who holds how much, what was lost, and where the archives are. */
import { counter, gauge, type Labels, type MetricFamily, type Sample } from "@ordomq/metrics";
import { type ArchiveManifest, type HostedTopic, isHostedBy } from "@ordomq/protocol";
import { subscriptionKey } from "../stats.js";
import type { BacklogSize, MonitoredLeader } from "./sources.js";

type Count = readonly [labels: Labels, value: number];

/** Each metric lists the `maxListed` largest values. `omitted` is the number of backlogs whose size is not listed. */
export function retentionMetrics(
  leader: MonitoredLeader,
  own: Labels,
  maxListed: number,
): { families: MetricFamily[]; omitted: number } {
  const { leadership, context, backlogSizes } = leader;
  const topics = leadership.state.topics
    .all()
    .filter(({ topic }) => topic && isHostedBy(topic, context.config.brokerName));
  const { measured, unmeasured } = backlogSizes;
  const backlogs = measured.toSorted((a, b) => b.bytes - a.bytes).slice(0, maxListed);
  const ofBacklogs = (valueOf: (size: BacklogSize) => number | boolean): Sample[] =>
    backlogs.map((size) => [{ ...own, topic: size.topic, group: size.group }, valueOf(size)]);
  const ofTopics = (valueOf: (hosted: HostedTopic) => number, labels: Labels = own): Sample[] =>
    largest(
      topics.map((hosted) => [{ topic: hosted.topic?.name ?? "" }, valueOf(hosted)]),
      labels,
      maxListed,
    );
  const waiting = new Set(leader.uploader?.waiting.map(({ archive }) => archive));
  const diskBytesOf = (archive: ArchiveManifest): number =>
    leader.uploader === null || waiting.has(archive) ? bytesOf(archive) : archive.indexBytes;
  const bucketBytesOf = (archive: ArchiveManifest): number => (archive.uploadedTo === "" ? 0 : bytesOf(archive));
  const usesBucket = leader.uploader !== null || topics.some(({ archives }) => sumOf(archives, bucketBytesOf) > 0);
  const families = [
    gauge(
      "ordomq_backlog_bytes",
      "The size of what a consumer group has yet to finish with",
      ofBacklogs(({ bytes }) => bytes),
    ),
    gauge(
      "ordomq_backlog_disk_bytes",
      "The part of it that is not in a bucket",
      ofBacklogs(({ diskBytes }) => diskBytes),
    ),
    gauge(
      "ordomq_backlog_past_retention",
      "1 if the backlog keeps messages that would otherwise have expired",
      ofBacklogs(({ isPastRetention }) => isPastRetention),
    ),
    counter(
      "ordomq_missed_messages_total",
      "Messages that expired before the consumer group acknowledged them",
      largest(missedOf(leader), own, maxListed),
    ),
    counter(
      "ordomq_forcibly_deleted_messages_total",
      "Messages and dead letters that were deleted because a disk was nearly full",
      ofTopics(({ forciblyDeleted }) => forciblyDeleted),
    ),
    gauge("ordomq_archive_bytes", "The size of a topic's archives, on each node's disk or in the bucket", [
      ...ofTopics(({ archives }) => sumOf(archives, diskBytesOf), { ...own, location: "disk" }),
      ...(usesBucket ? ofTopics(({ archives }) => sumOf(archives, bucketBytesOf), { ...own, location: "bucket" }) : []),
    ]),
    gauge("ordomq_archive_pending_uploads", "Archives that wait to be uploaded", [[own, waiting.size]]),
    gauge("ordomq_archive_pending_upload_bytes", "The size of those archives", [[own, sumOf([...waiting], bytesOf)]]),
    gauge("ordomq_archive_lost_objects", "Uploaded files that the last listing of the bucket lacked", [
      [own, leader.uploader?.lostObjects ?? 0],
    ]),
    counter(
      "ordomq_archive_folder_moves_total",
      "Times that a copy of the broker group has made it change its folder",
      [[own, leadership.state.bucketFolder.moves]],
    ),
  ];
  return { families, omitted: unmeasured + measured.length - backlogs.length };
}

/** The instances of a broadcasting consumer group are added up, so that a loss of any of them shows. */
function missedOf({ leadership }: MonitoredLeader): Count[] {
  const counts = new Map<string, Count>();
  for (const { group, topic, queues } of leadership.state.subscriptions.all()) {
    const key = subscriptionKey({ group, topic });
    if (queues.length > 0)
      counts.set(key, [{ topic, group }, (counts.get(key)?.[1] ?? 0) + sumOf(queues, ({ missed }) => missed)]);
  }
  return [...counts.values()];
}

/** The values that do not fit are added up in a series with only the `shared` labels, so that no loss goes unseen. */
function largest(counts: readonly Count[], shared: Labels, maxListed: number): Sample[] {
  const sorted = counts.toSorted(([, a], [, b]) => b - a);
  const listed = sorted.slice(0, maxListed).map(([labels, value]): Sample => [{ ...shared, ...labels }, value]);
  return sorted.length > maxListed
    ? [...listed, [shared, sumOf(sorted.slice(maxListed), ([, value]) => value)]]
    : listed;
}

function bytesOf({ indexBytes, dataBytes }: ArchiveManifest): number {
  return indexBytes + dataBytes;
}

function sumOf<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((sum, item) => sum + valueOf(item), 0);
}
