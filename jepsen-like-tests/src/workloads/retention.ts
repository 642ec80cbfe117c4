/** Supports runs in which segments leave the log within seconds: it provides their settings, and records each expiry. */
import type { Admin, CreateTopicOptions } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { queueOf } from "../history/numbering.js";
import { sleep } from "../util/waiting.js";

const POLL_EVERY_MS = 250;
const DEADLINE_MS = 1000;

/** Settings under which nothing expires. Forced cleaning is off, or a nearly full disk would delete messages early. */
export const KEEP_ALL = { fileReservedTime: 1_000_000, cleanFileForciblyEnable: false } as const;

/**
 * What becomes of a message that is older than the brokers' retention time:
 *
 * - `waived`: it expires, acknowledged or not.
 * - `held`: it expires once it is acknowledged, and is archived until then.
 * - `forever`: it is archived, and never expires.
 */
export const RETENTION_MODES = ["waived", "held", "forever"] as const;

export interface RetentionPlan {
  /** The brokers' retention time, after which a segment leaves the log. */
  readonly keepMs: number;
  readonly mode: (typeof RETENTION_MODES)[number];
  /** The conf keys of the bucket for archives, or null if they stay on the disks. */
  readonly bucket: Readonly<Record<string, string>> | null;
}

export type TopicRetention = Pick<CreateTopicOptions, "retentionMs" | "retentionBytes" | "expireUnacknowledged">;

export function retentionSettings(plan: RetentionPlan | null): Record<string, string | number | boolean> {
  if (plan === null) return KEEP_ALL;
  return {
    ...KEEP_ALL,
    ...plan.bucket,
    fileReservedTime: (plan.keepMs / 3_600_000).toFixed(12),
    deleteWhen: "*",
    cleanResourceInterval: 200,
    archiveDeleteDelay: 4000,
    mappedFileSizeCommitLog: 65_536,
  };
}

export function topicRetentionOf(plan: RetentionPlan | null): TopicRetention {
  if (plan?.mode === "forever") return { retentionMs: "forever" };
  return plan?.mode === "waived" ? { expireUnacknowledged: true } : {};
}

/** Records the plan, and the expiries of the main topic if there may be any. Returns a function that stops that. */
export function recordRetention(
  plan: RetentionPlan | null,
  topic: string,
  admin: Admin,
  clock: Clock,
  record: Recorder,
): () => void {
  if (plan?.mode === "forever") record({ type: "archiving", topic, bucket: plan.bucket !== null });
  if (plan === null || plan.mode === "forever") return (): void => {};
  record({ type: "retention", keepMs: plan.keepMs, holds: plan.mode === "held" });
  return watchMinOffsets(admin, clock, topic, (queue, offset) => record({ type: "start", queue, offset }));
}

/**
 * Reports each change of a queue's first offset soon after it happens, which shows how old the expired messages were.
 * Returns a function that stops the polling.
 */
export function watchMinOffsets(
  admin: Admin,
  clock: Clock,
  topic: string,
  onChange: (queue: number, offset: number) => void,
): () => void {
  const starts = new Map<number, number>();
  const watch = { over: false };
  const run = async (): Promise<void> => {
    for (; !watch.over; await sleep(clock, POLL_EVERY_MS)) {
      const rows = await admin.topicStatus({ topic, deadlineMs: DEADLINE_MS }).catch(() => []);
      for (const row of watch.over ? [] : rows) {
        const [queue, offset] = [queueOf(row), row.minOffset];
        if (offset !== (starts.get(queue) ?? 0)) onChange(queue, offset);
        starts.set(queue, offset);
      }
    }
  };
  void run();
  return (): void => void (watch.over = true);
}
