/** Finds the archives that a log lists, without starting a node. */
import type { LogView } from "@ordomq/commitlog";
import type { ArchiveManifest } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { decodeEntry } from "../state/entry-data.js";
import { StateMachine } from "../state/state-machine.js";

export interface TopicArchives {
  readonly topic: string;
  readonly archives: readonly ArchiveManifest[];
}

/** Replays the log through `lastIndex`, and returns the archives that the state names then. */
export async function archivesOfLog(log: LogView, lastIndex: LogIndex = log.last.index): Promise<TopicArchives[]> {
  const found = await log.loadCheckpoint();
  const start = found !== null && found.point.index <= lastIndex ? { ...found.point, ...found } : log.snapshot;
  const state = new StateMachine(log.identity.groupName, start?.state ?? null);
  for await (const entries of log.pages((start?.index ?? 0) + 1, lastIndex))
    for (const { index, kind, data } of entries)
      if (kind === "command") state.apply(index, decodeEntry(data), () => {});
  return state.topics.all().map(({ topic, archives }) => ({ topic: topic?.name ?? "", archives }));
}
