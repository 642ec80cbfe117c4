/** Turns lines of a broker's log into history events: elections, repairs, archives and snapshot transfers. */
import { z } from "zod";
import type { Recorder } from "./events.js";
import { jsonOf } from "./json.js";

const lineSchema = z.object({
  msg: z.string(),
  role: z.string().optional(),
  term: z.number().optional(),
  cause: z.string().optional(),
  archives: z.number().optional(),
});

export const TRIMMED = "the oldest segments have left the log";
const REPAIRS =
  /^(repairing the store|the log is corrupt|an archive is corrupt|the index is|this store replaces a lost one)/;

/** Records what a line of a broker's log adds to the history, if anything. */
export function recordLogLine(node: string, line: string, record: Recorder, group: number = 0): void {
  const { data } = lineSchema.safeParse(jsonOf(line));
  if (data === undefined) return;
  const { msg, role, term = 0, cause = msg, archives: count = 1 } = data;
  if (msg === "raft role" && role === "leader")
    record({ type: "leader", node, term, ...(group === 0 ? {} : { group }) });
  else if (msg.startsWith("this node was behind retention")) record({ type: "checkpoint", node });
  else if (msg === "a majority has the new archives") record({ type: "archives", node, step: "written", count });
  else if (msg === "an archive is in the bucket") record({ type: "archives", node, step: "uploaded", count });
  else if (REPAIRS.test(msg)) record({ type: "repair", node, cause });
  // The nemesis corrupts only a minority, so this line shows that the corruption has spread.
  else if (msg.startsWith("a majority has lost"))
    record({ type: "trouble", kind: "damage spread", detail: `${node}: ${msg}` });
}
