/**
 * Supports runs in which messages expire within seconds: it provides their broker settings, and records each expiry.
 */
import type { Admin } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { queueOf } from "../history/numbering.js";
import { sleep } from "../util/waiting.js";
import { TOPIC } from "./workloads.js";

const POLL_EVERY_MS = 250;
const DEADLINE_MS = 1000;

/** Settings under which nothing expires. Forced cleaning is off, or a nearly full disk would delete messages early. */
export const KEEP_ALL = { fileReservedTime: 1_000_000, cleanFileForciblyEnable: false } as const;

export function retentionSettings(keepMs: number): Record<string, string | number> {
  return {
    fileReservedTime: (keepMs / 3_600_000).toFixed(12),
    deleteWhen: "*",
    cleanResourceInterval: 200,
    mappedFileSizeCommitLog: 65_536,
  };
}

/**
 * Records each change of a queue's first offset soon after it happens, which shows how old the expired messages were.
 * Returns a function that stops the polling.
 */
export function watchMinOffsets(admin: Admin, clock: Clock, record: Recorder, keepMs: number): () => void {
  const starts = new Map<number, number>();
  const watch = { over: false };
  const run = async (): Promise<void> => {
    for (; !watch.over; await sleep(clock, POLL_EVERY_MS)) {
      const rows = await admin.topicStatus({ topic: TOPIC, deadlineMs: DEADLINE_MS }).catch(() => []);
      for (const row of watch.over ? [] : rows) {
        const [queue, offset] = [queueOf(row), row.minOffset];
        if (offset !== (starts.get(queue) ?? 0)) record({ type: "start", queue, offset });
        starts.set(queue, offset);
      }
    }
  };
  record({ type: "retention", keepMs });
  void run();
  return (): void => void (watch.over = true);
}
