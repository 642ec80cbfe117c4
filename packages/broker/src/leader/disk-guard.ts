import { formatBytes, isDeadLetterTopic, type MemberReport, OrdoError } from "@ordomq/protocol";
import { quorumOf } from "@ordomq/raft";
import type { NodeContext } from "../node-context.js";
import type { Replica } from "../replication/replica.js";
import { canVoteNow, idsOf, isVoter } from "./member-reports.js";

const SURVEY_EVERY_MS = 5000;
const NAMED_CONSUMER_GROUPS = 3;

/** The space that one consumer group's backlog in one topic takes on each node. */
export interface BacklogOnDisk {
  readonly group: string;
  readonly topic: string;
  readonly diskBytes: number;
}

export interface BacklogSurvey {
  /** What the refreshes so far have found. */
  readonly measured: readonly BacklogOnDisk[];
  /** It never rejects. */
  refresh(): Promise<void>;
}

/**
 * Refuses sends while no majority of the voters has disk space, and stops replicating to disks that are nearly full.
 * While a disk is filling up, it has the backlogs measured, so that a refusal can name the largest and needs no read.
 */
export class DiskGuard {
  readonly #context: NodeContext;
  readonly #replica: Replica;
  readonly #backlogs: BacklogSurvey;
  /** Why sends are refused. */
  #problem: string | null = null;
  #advice = adviceFor([]);
  #surveysAtMs = 0;

  constructor(context: NodeContext, replica: Replica, backlogs: BacklogSurvey) {
    this.#context = context;
    this.#replica = replica;
    this.#backlogs = backlogs;
  }

  get refusesSends(): boolean {
    return this.#problem !== null;
  }

  /** Throws DISK_FULL while sends are refused. */
  checkSpace(): void {
    if (this.#problem !== null) throw new OrdoError("DISK_FULL", `${this.#problem}; ${this.#advice}`);
  }

  update(members: readonly MemberReport[]): void {
    const live = members.filter(canVoteNow);
    const full = live.filter(({ disk }) => disk?.full);
    const refusing = full.length > 0 && live.length - full.length < quorumOf(members.filter(isVoter).length);
    const levels = full.map(({ member, disk }) => `${member?.id} at ${Math.floor(disk?.usedPercent ?? 0)}%`).join(", ");
    const problem = `broker group ${this.#context.config.brokerName} takes no sends until there is room on its disks: ${levels}`;
    this.#problem = refusing ? problem : null;
    this.#surveyIfFilling(live);
    // A node that keeps its last free bytes can still install a later snapshot, which frees its disk. A voter goes on
    // getting entries only if no majority has space without it.
    const paused = members.filter((each) => each.disk?.critical && each.disk.full && !(refusing && isVoter(each)));
    this.#replica.pauseReplication(idsOf(paused));
  }

  stop(): void {
    this.#replica.pauseReplication([]);
  }

  #surveyIfFilling(members: readonly MemberReport[]): void {
    const { clock, config } = this.#context;
    const isFilling = members.some(
      ({ disk }) => disk && (disk.full || disk.usedPercent >= config.retention.urgentPercent),
    );
    if (!isFilling) [this.#advice, this.#surveysAtMs] = [adviceFor([]), 0];
    if (!isFilling || clock.now() < this.#surveysAtMs) return;
    this.#surveysAtMs = clock.now() + SURVEY_EVERY_MS;
    void this.#backlogs.refresh().then(() => (this.#advice = adviceFor(this.#backlogs.measured)));
  }
}

function adviceFor(backlogs: readonly BacklogOnDisk[]): string {
  const remedy = "shorten the retention of large topics, or add disk space";
  const byGroup = new Map<string, { bytes: number; deadLetterBytes: number }>();
  for (const { group, topic, diskBytes } of backlogs.filter((each) => each.diskBytes > 0)) {
    const sizes = byGroup.get(group) ?? { bytes: 0, deadLetterBytes: 0 };
    sizes.bytes += diskBytes;
    if (isDeadLetterTopic(topic)) sizes.deadLetterBytes += diskBytes;
    byGroup.set(group, sizes);
  }
  if (byGroup.size === 0) return remedy;
  const largest = [...byGroup].toSorted(([, a], [, b]) => b.bytes - a.bytes).slice(0, NAMED_CONSUMER_GROUPS);
  const names = largest.map(([group, { bytes, deadLetterBytes }]) => {
    const deadLetters = deadLetterBytes > 0 ? `, with ${formatBytes(deadLetterBytes)} of dead letters` : "";
    return `${group} (${formatBytes(bytes)}${deadLetters})`;
  });
  const release = "let them catch up, reset their offsets, or delete them with `ordo admin deleteSubGroup -r`";
  const steps = [
    release,
    ...(largest.some(([, sizes]) => sizes.deadLetterBytes > 0) ? ["redrive or discard their dead letters"] : []),
    remedy,
  ];
  return `the consumer groups with the largest backlogs are ${names.join(", ")}; ${steps.join("; ")}`;
}
