import {
  type ArchiveManifest,
  type MemberReport,
  OrdoError,
  PeerDefinition,
  type StagingProgress,
} from "@ordomq/protocol";
import { type NodeId, quorumOf } from "@ordomq/raft";
import type { LeaderContext } from "../leader/leader-context.js";
import { idsOf, isVoter, type MemberReports } from "../leader/member-reports.js";
import type { NodeServices } from "../leader/node-services.js";

const CALL_TIMEOUT_MS = 3000;
const RETRY_MS = 100;
const GIVE_UP_AFTER_MS = 30_000;

/** Makes sure that a majority has each archive, as it has each committed entry. */
export class ArchiveQuorum {
  readonly #leader: LeaderContext;
  readonly #node: Pick<NodeServices, "store" | "archives">;
  readonly #members: MemberReports;

  constructor(leader: LeaderContext, node: Pick<NodeServices, "store" | "archives">, members: MemberReports) {
    this.#leader = leader;
    this.#node = node;
    this.#members = members;
  }

  /** Has the other members copy archives that this node has written. It gives up once they have stopped making progress. */
  async copyToMajority(archives: ArchiveManifest[]): Promise<void> {
    const { context, leadership } = this.#leader;
    const leastMissing = new Map<NodeId, number>();
    for (let progressAtMs = context.clock.now(); archives.length > 0;) {
      const replies = await this.#askAll(archives);
      const holders = new Set([...replies].flatMap(([id, { missingBytes }]) => (missingBytes === 0 ? id : [])));
      const voters = idsOf(this.#members().filter(isVoter));
      const held = voters.filter((id) => holders.has(id) || id === context.config.nodeId).length;
      // A SYNC_MASTER has promised a second copy of each message.
      if (held >= quorumOf(voters.length) && (context.config.mode !== "syncMaster" || holders.size > 0)) return;
      for (const [id, { missingBytes }] of replies) {
        if (missingBytes < (leastMissing.get(id) ?? Infinity)) progressAtMs = context.clock.now();
        leastMissing.set(id, Math.min(missingBytes, leastMissing.get(id) ?? Infinity));
      }
      if (context.clock.now() - progressAtMs > GIVE_UP_AFTER_MS)
        throw new OrdoError("UNAVAILABLE", "no majority of the members has copied the new archives");
      await leadership.sleep(RETRY_MS);
      leadership.assertActive();
    }
  }

  /** The members that are not known to have every archive. */
  async lackingMembers(): Promise<NodeId[]> {
    const { context, leadership } = this.#leader;
    if (leadership.state.topics.all().every(({ archives }) => archives.length === 0)) return [];
    const { appliedIndex } = leadership;
    // The followers learn with the next heartbeat how far they may apply.
    await leadership.sleep(2 * context.config.heartbeatMs);
    const replies = await this.#askAll([]);
    return idsOf(this.#members()).filter((id) =>
      id === context.config.nodeId
        ? this.#node.archives.missingFiles > 0
        : (replies.get(id)?.completeThrough ?? 0) < appliedIndex,
    );
  }

  async #askAll(archives: ArchiveManifest[]): Promise<Map<NodeId, StagingProgress>> {
    const { config, network } = this.#leader.context;
    const groupId = this.#node.store.identity.clusterIdentity?.groupId ?? "";
    const request = { groupId, leaderId: config.nodeId, archives };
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
