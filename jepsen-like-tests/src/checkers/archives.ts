/**
 * Tells whether a run that was meant to archive has read from archives. What it read is judged by the same checkers as
 * what is read from the log.
 */
import { eventsOf } from "../history/events.js";
import { groupOfQueue } from "../history/numbering.js";
import type { IndexedHistory } from "./indexed-history.js";

/** The topics are read from their first offsets after the events `archived`, so those messages came from archives. */
export function archiveCoverageGaps({ events, reads }: IndexedHistory): string[] {
  const [plan] = eventsOf(events, "archiving");
  if (plan === undefined) return [];
  const archived = eventsOf(events, "archived").filter(({ messages }) => messages > 0);
  const ofMainTopic = archived.filter(({ topic }) => topic === plan.topic);
  const groupsRead = new Set(reads.flatMap(({ queue, offset }) => (offset === 0 ? groupOfQueue(queue) : [])));
  const gaps: string[] = [];
  if (groupsRead.size === 0 || [...groupsRead].some((read) => !ofMainTopic.some(({ group }) => group === read)))
    gaps.push("not every broker group was read back from its archives");
  if (eventsOf(events, "audited").length > 0 && archived.length === ofMainTopic.length)
    gaps.push("no topic of the workload was read from an archive");
  if (plan.bucket && !ofMainTopic.some(({ uploaded }) => uploaded > 0)) gaps.push("nothing was read from the bucket");
  return gaps;
}
