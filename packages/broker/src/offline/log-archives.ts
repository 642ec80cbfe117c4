/** Finds the archives that a log lists, without starting a node. */
import type { LogView } from "@ordomq/commitlog";
import type { ArchiveManifest } from "@ordomq/protocol";
import { decodeEntry } from "../state/entry-data.js";
import { StateMachine } from "../state/state-machine.js";

export interface TopicArchives {
  readonly topic: string;
  readonly archives: readonly ArchiveManifest[];
}

export async function archivesOfLog({ identity, snapshot, last, read }: LogView): Promise<TopicArchives[]> {
  const state = new StateMachine(identity.groupName, snapshot?.state ?? null);
  for (let index = (snapshot?.index ?? 0) + 1; index <= last.index; index++) {
    const entry = await read(index);
    if (entry?.kind === "command") state.apply(index, decodeEntry(entry.data), () => {});
  }
  return state.topics.all().map(({ topic, archives }) => ({ topic: topic?.name ?? "", archives }));
}
