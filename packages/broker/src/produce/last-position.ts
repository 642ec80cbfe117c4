import { formatPosition, NO_POSITION, OrdoError, quoted } from "@ordomq/protocol";
import { lastOfKeyAnywhere, type TopicHistory } from "@ordomq/routing";
import type { BackgroundReads } from "../leader/background-reads.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { type Refused, refused } from "../state/result.js";
import { ArchiveUnavailable } from "../storage/archive/archive-files.js";
import { type ArchivedBatchReader, expiredVersionOf, type LastOfKey, lastOfKey } from "../storage/key-history.js";
import { askEarlierHosts } from "./earlier-hosts.js";

/** The producer's later batches wait this long at most for an archive. That is enough for one on a local disk. */
const ARCHIVE_WAIT_MS = 20;

/** The reads of archives for one look-up. */
export interface ArchiveReads {
  readonly archives: BackgroundReads;
  /** The look-up adds the names of the results that it has used. The caller releases them. */
  readonly used: string[];
}

/**
 * The position of an order key's last message, here or in a broker group that had the key before a resize. The key's
 * queue must take sends, since only then can those broker groups store no more of it.
 */
export async function lastPositionOf(
  leader: LeaderContext,
  reads: ArchiveReads,
  history: TopicHistory,
  orderKey: string,
): Promise<string | Refused> {
  const { brokerName } = leader.context.config;
  const { name, shards } = history.topic;
  const found = await lastOfKeyHere(leader, reads, name, orderKey);
  if (found instanceof ArchiveUnavailable)
    return refused(
      "KEY_UNAVAILABLE",
      `the last message of order key ${quoted(orderKey)} is in an archive: ${found.message}`,
    );
  const own = found && { brokerName, queueId: found.queueId, version: found.version, delivery: found.message };
  const expiredVersion = expiredVersionOf(leader.reader, name, orderKey);
  const unexpired = own !== null && own.version >= expiredVersion ? own : null;
  const last =
    shards.length === 1
      ? unexpired
      : await askEarlierHosts(leader, (cluster, deadlineAtMs) =>
          lastOfKeyAnywhere(cluster, history, orderKey, { brokerName, own, expiredVersion }, deadlineAtMs),
        );
  if (last instanceof OrdoError) return refused(last.code, last.message);
  return last === null ? NO_POSITION : formatPosition(last.delivery.generation, last.delivery.firstOffset);
}

/** If an archive is not read at once, the read goes on, and the producer's next attempt finds its result. */
async function lastOfKeyHere(
  { reader, leadership }: LeaderContext,
  { archives, used }: ArchiveReads,
  topic: string,
  orderKey: string,
): Promise<LastOfKey | null | ArchiveUnavailable> {
  const started: Promise<void>[] = [];
  const readArchived: ArchivedBatchReader = async (queue, batch) => {
    const name = `${queue.topicId}/${queue.queueId}/${batch.offset}`;
    const outcome = archives.poll(name, async () => [(await reader.readBatch(queue, batch)) ?? []].flat());
    if (outcome.started !== undefined) started.push(outcome.started);
    if (outcome.slices === undefined) throw new ArchiveUnavailable(outcome.problem ?? "it is still being read");
    used.push(name);
    return outcome.slices[0] ?? null;
  };
  const lookUp = (): Promise<LastOfKey | null | ArchiveUnavailable> =>
    lastOfKey(reader, topic, orderKey, readArchived).catch((error: unknown) =>
      error instanceof ArchiveUnavailable ? error : Promise.reject(error),
    );
  const found = await lookUp();
  if (started.length === 0) return found;
  await Promise.race([Promise.all(started), leadership.sleep(ARCHIVE_WAIT_MS)]);
  return lookUp();
}
