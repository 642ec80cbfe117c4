/** Requires at the end of a run that the disks and the bucket hold every archive, and nothing else. */
import type { Membership } from "../nemesis/membership.js";
import { StoredArchives } from "../nemesis/stored-archives.js";
import { sleep } from "../util/waiting.js";
import { TOPIC } from "../workloads/workloads.js";
import type { FinalPhaseContext } from "./context.js";

const CHECK_EVERY_MS = 500;
/** A leader that found no room for archives waits 60 checks of retention before it tries again. */
const FIRST_ARCHIVE_MS = 15_000;
/** An idle leader lists the bucket every 360 checks of retention, and only then finds a put that took effect late. */
const LISTING_MS = 75_000;

interface Trouble {
  readonly kind: string;
  readonly detail: string;
}

/** Records what each topic has in archives, and any trouble with them that lasts. */
export async function auditArchives(context: FinalPhaseContext, membership: Membership): Promise<void> {
  const { clock, record, retention, bucket, progressTimeoutMs } = context;
  if (retention === null) return;
  const startedAtMs = clock.now();
  const limitMs = progressTimeoutMs + (bucket === null ? 0 : LISTING_MS);
  // The last segment that the traffic has filled leaves the log meanwhile.
  if (retention.mode === "forever") await sleep(clock, retention.keepMs);
  for (; ; await sleep(clock, CHECK_EVERY_MS)) {
    const { topics, trouble } = await survey(context, membership).catch((error: unknown) => ({
      topics: [],
      trouble: { kind: "unexpected error", detail: `reading the archives failed: ${String(error)}` },
    }));
    const waitedMs = clock.now() - startedAtMs;
    const hasArchived = topics.some(({ topic, archives }) => topic === TOPIC && archives.length > 0);
    if (
      trouble !== null
        ? waitedMs < limitMs
        : retention.mode === "forever" && !hasArchived && waitedMs < FIRST_ARCHIVE_MS
    )
      continue;
    if (trouble !== null) record({ type: "trouble", ...trouble });
    for (const { topic, archives } of topics.filter((each) => each.archives.length > 0)) {
      const messages = archives.reduce((sum, archive) => sum + archive.messages, 0);
      const uploaded = archives.filter(({ uploadedTo }) => uploadedTo !== "").length;
      record({ type: "archived", group: membership.group, topic, messages, archives: archives.length, uploaded });
    }
    return;
  }
}

async function survey(
  { bucket, scrubMs }: FinalPhaseContext,
  membership: Membership,
): Promise<{ topics: StoredArchives["topics"]; trouble: Trouble | null }> {
  const troubles: Trouble[] = [];
  const note = (kind: string, where: string, problem: string | null): void => {
    if (problem !== null) troubles.push({ kind, detail: `${where}: ${problem}` });
  };
  let stored: StoredArchives | undefined;
  // Without the scrubber, a node need not find its corruption.
  const exempt = scrubMs === null ? membership.corruptedNodes.corrupted : [];
  for (const node of membership.nodes.filter((each) => !exempt.includes(each))) {
    stored = await StoredArchives.of(membership.locate(node));
    note("missing archive", node, await stored.damage());
    note("orphan", node, await stored.orphan());
  }
  if (bucket !== null && stored !== undefined && troubles.length === 0) {
    note("missing archive", "the bucket", await stored.damageIn(bucket.store));
    note("orphan", "the bucket", await stored.orphanIn(bucket.store, `${bucket.url}/${membership.brokerName}/`));
  }
  return { topics: stored?.topics ?? [], trouble: troubles[0] ?? null };
}
