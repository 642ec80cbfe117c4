import { type LogPage, OrdoError, type ReadLogRequest } from "@ordomq/protocol";
import type { LeaderServices } from "../leader-services.js";
import { notLeader } from "../leader/leadership.js";

const PAGE_BYTES = 4 * 1024 * 1024;

/** Committed entries never change, so a backup can go on from any later leader. */
export async function readLog({ node: { store, replica } }: LeaderServices, request: ReadLogRequest): Promise<LogPage> {
  const snapshot = request.fromIndex === 0 ? (store.snapshot ?? undefined) : undefined;
  if (replica.readableIndex === 0) throw notLeader();
  const from = request.fromIndex || (snapshot?.index ?? 0) + 1;
  const throughIndex = Math.min(request.throughIndex || Infinity, replica.readableIndex);
  // A page that begins beyond its end is no sign of a lost leadership, or of retention.
  if (request.fromIndex > throughIndex)
    throw new OrdoError("INVALID_ARGUMENT", `a page from entry ${from} cannot end at entry ${throughIndex}`);
  const entries = await replica.read(from, PAGE_BYTES, throughIndex);
  if (entries === null) throw notLeader();
  if (entries.length > 0) return { snapshot, entries, throughIndex };
  throw new OrdoError("MESSAGES_EXPIRED", "retention has deleted a part of the log that was not copied yet");
}
