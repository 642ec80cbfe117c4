import {
  type ArchiveManifest,
  type MemberReport,
  OrdoError,
  PeerDefinition,
  type StagingProgress,
} from "@ordomq/protocol";
import { type NodeId, quorumOf } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground } from "../leader/leadership.js";
import { idsOf, isVoter, type MemberReports } from "../leader/member-reports.js";
import type { NodeServices } from "../leader/node-services.js";
import { diskPressureOf } from "./disk-pressure.js";

const CALL_TIMEOUT_MS = 3000;
const RETRY_MS = 100;
/** How long the leader waits without progress: for a majority, and then for the other members that it reaches. */
const PATIENCE_MS = { majority: 30_000, others: 2000 } as const;
const JOINING_CHECK_MS = 500;

/** Makes sure that a majority has each archive, as it has each committed entry. */
export class ArchiveQuorum {
  readonly #leader: LeaderContext;
  readonly #node: Pick<NodeServices, "store" | "archives">;
  readonly #members: MemberReports;
  /** The members that had every archive a moment ago. */
  #complete = new Set<NodeId>();
  #isChecking = false;

  constructor(leader: LeaderContext, node: Pick<NodeServices, "store" | "archives">, members: MemberReports) {
    this.#leader = leader;
    this.#node = node;
    this.#members = members;
  }

  /** Has the other members copy archives that this node has written. It gives up once they have stopped making progress. */
  async copyToMajority(archives: ArchiveManifest[]): Promise<void> {
    const { context, leadership } = this.#leader;
    const lastMissing = new Map<NodeId, number>();
    // A member begins a file again if its log does not give it. One that does so for ever makes no progress.
    let restartsLeft = archives.length * this.#members().length;
    for (let progressAtMs = context.clock.now(); archives.length > 0;) {
      const replies = await this.#askAll(archives);
      const holders = new Set([...replies].flatMap(([id, { missingBytes }]) => (missingBytes === 0 ? id : [])));
      const voters = idsOf(this.#members().filter(isVoter));
      const held = voters.filter((id) => holders.has(id) || id === context.config.nodeId).length;
      // A SYNC_MASTER has promised a second copy of each message.
      const isSafe = held >= quorumOf(voters.length) && (context.config.mode !== "syncMaster" || holders.size > 0);
      for (const [id, { missingBytes }] of replies) {
        const before = lastMissing.get(id) ?? Infinity;
        if (missingBytes === before || (missingBytes > before && restartsLeft-- <= 0)) continue;
        progressAtMs = context.clock.now();
        lastMissing.set(id, missingBytes);
      }
      const stalledMs = context.clock.now() - progressAtMs;
      // A member that trims its log without the archives has a hole in its history until it has copied them.
      if (isSafe && (holders.size === replies.size || stalledMs > PATIENCE_MS.others)) return;
      if (stalledMs > PATIENCE_MS.majority)
        throw new OrdoError("UNAVAILABLE", "no majority of the members has copied the new archives");
      await leadership.sleep(RETRY_MS);
      leadership.assertActive();
    }
  }

  /** Whether a joining member may become a voter. It must first have the archives, as it must have the log. */
  mayPromote(id: NodeId): boolean {
    if (!this.#hasArchives) return true;
    const { clock, halt } = this.#leader.context;
    const check = async (): Promise<void> => {
      const lacking = await this.lackingMembers();
      this.#complete = new Set(idsOf(this.#members()).filter((each) => !lacking.includes(each)));
      await this.#leader.leadership.sleep(JOINING_CHECK_MS);
      this.#complete.clear();
      this.#isChecking = false;
    };
    // Raft calls this, and must not be called back meanwhile.
    if (!this.#isChecking) clock.defer(() => inBackground(check(), halt));
    this.#isChecking = true;
    return this.#complete.has(id);
  }

  /** The members that are not known to have every archive. */
  async lackingMembers(): Promise<NodeId[]> {
    const { context, leadership } = this.#leader;
    if (!this.#hasArchives) return [];
    const { appliedIndex } = leadership;
    // The followers learn with the next heartbeat how far they may apply.
    await leadership.sleep(2 * context.config.heartbeatMs);
    const replies = await this.#askAll([]);
    const progressOf = (id: NodeId): Pick<StagingProgress, "completeThrough"> | undefined =>
      id === context.config.nodeId ? this.#node.archives : replies.get(id);
    return idsOf(this.#members()).filter((id) => (progressOf(id)?.completeThrough ?? 0) < appliedIndex);
  }

  get #hasArchives(): boolean {
    return this.#leader.leadership.state.topics.all().some(({ archives }) => archives.length > 0);
  }

  async #askAll(archives: ArchiveManifest[]): Promise<Map<NodeId, StagingProgress>> {
    const { config, network } = this.#leader.context;
    const groupId = this.#node.store.identity.clusterIdentity?.groupId ?? "";
    const { isUrgent } = diskPressureOf(this.#leader, this.#members);
    const request = { groupId, leaderId: config.nodeId, archives, isUrgent };
    const ask = async ({ member, reachable }: MemberReport): Promise<[NodeId, StagingProgress][]> => {
      if (member === undefined || member.id === config.nodeId || !reachable) return [];
      return network.call(member.address, PeerDefinition.methods.stageArchives, request, CALL_TIMEOUT_MS).then(
        (progress) => [[member.id, progress]],
        () => [],
      );
    };
    return new Map((await Promise.all(this.#members().map(ask))).flat());
  }
}
