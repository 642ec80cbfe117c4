/** Runs in which messages expire within seconds. */
import type { Admin } from "@ordomq/client";
import type { Clock } from "@ordomq/protocol";
import type { Recorder } from "./history/events.js";
import { queueOf } from "./numbering.js";
import { sleep } from "./waiting.js";
import { TOPIC } from "./workloads/workloads.js";

const LOOK_EVERY_MS = 250;
const DEADLINE_MS = 1000;

/** Nothing expires. A disk that is nearly full would otherwise have messages deleted before their time. */
export const KEEP_ALL = { fileReservedTime: 1_000_000, cleanFileForciblyEnable: false } as const;

export function retentionSettings(keepMs: number): Record<string, string | number> {
  return {
    fileReservedTime: (keepMs / 3_600_000).toFixed(12),
    deleteWhen: "*",
    cleanResourceInterval: 200,
    mappedFileSizeCommitLog: 65_536,
  };
}

/** Records each move of a queue's start soon after it, which shows how old the messages were. Returns what ends that. */
export function watchStarts(admin: Admin, clock: Clock, record: Recorder, keepMs: number): () => void {
  const starts = new Map<number, number>();
  const watch = { over: false };
  const run = async (): Promise<void> => {
    for (; !watch.over; await sleep(clock, LOOK_EVERY_MS)) {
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
