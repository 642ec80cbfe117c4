/** Deletes a prefix of the log, once its unexpired messages are in archives that a majority has. */
import type { ArchiveChange, ArchiveManifest, HostedTopic, QueueStarts } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { firstHeldOffsets } from "../state/holds.js";
import { ArchiveUnavailable } from "../storage/archive/archive-files.js";
import type { Archiver } from "./archiver.js";
import type { Prefix } from "./replay-prefix.js";

export async function trimLog(leader: LeaderContext, archiver: Archiver, prefix: Prefix): Promise<void> {
  const { leadership } = leader;
  const archives = await archiver.prepare(async () => {
    const changes: ArchiveChange[] = [];
    for (const { topic, topicId, offsets } of queueEndsOf(prefix)) {
      const hosted = leadership.state.topics.get(topic, topicId);
      const cuts = [...(prefix.cuts.get(topicId) ?? []), offsets];
      const added = hosted === undefined ? [] : await archiveTopic(leader, archiver, hosted, cuts);
      if (added.length > 0) changes.push({ topic, topicId, removed: [], added });
    }
    return changes;
  });
  const value = { ...prefix.last, topics: queueEndsOf(prefix), archives };
  await leadership.commit({ $case: "trimLog", value }, prefix.checkpoint);
}

/**
 * Until every member can apply archives, a prefix can only go with all its messages. Resolves with false, and changes
 * nothing, if one of them is held, or a dedup key or a decision must still be known, and `forced` is not set.
 */
export async function truncatePrefix(
  { leadership }: LeaderContext,
  prefix: Prefix,
  forced: boolean,
  onApplied: () => void,
): Promise<boolean> {
  const { state } = leadership;
  const topics = queueEndsOf(prefix);
  const isHeld = ({ topic, topicId, offsets }: QueueStarts): boolean => {
    const hosted = state.topics.get(topic, topicId);
    return hosted !== undefined && firstHeldOffsets(state, hosted).some((held, id) => held < (offsets[id] ?? 0));
  };
  if (!forced && (prefix.hasUncopied || topics.some(isHeld))) return false;
  await leadership.commitThen(
    { $case: "truncatePrefix", value: { ...prefix.last, topics } },
    onApplied,
    prefix.checkpoint,
  );
  return true;
}

async function archiveTopic(
  { reader }: LeaderContext,
  archiver: Archiver,
  hosted: HostedTopic,
  cuts: readonly (readonly number[])[],
): Promise<ArchiveManifest[]> {
  const added: ArchiveManifest[] = [];
  // The total only measures backlogs, so an earlier archive that cannot be read must not keep the log from shrinking.
  const endBytesOf = async (queueId: number, bytes: number): Promise<number> =>
    bytes +
    (await reader.archives
      .endBytesOf(added.length > 0 ? added : hosted.archives, queueId)
      .catch((error: unknown) => (error instanceof ArchiveUnavailable ? 0 : Promise.reject(error))));
  for (const [i, to] of cuts.entries()) {
    const archive = await archiver.write({ hosted, from: cuts[i - 1] ?? hosted.queueLogStarts, to, endBytesOf });
    if (archive !== null) added.push(archive);
  }
  return added;
}

function queueEndsOf({ state }: Prefix): QueueStarts[] {
  return state.topics
    .all()
    .map(({ topic, id, queueEnds }) => ({ topic: topic?.name ?? "", topicId: id, offsets: queueEnds }));
}
