/**
 * Bootstraps a Raft group, and distinguishes its first start from the restart of a node that has lost its disk. Both
 * begin with an empty store, but the second node has forgotten votes and entries, and two such nodes could elect a
 * leader with an empty log.
 *
 * The member with the lowest id creates the cluster identity, once every other member has reported that its store is
 * new. The identity lists the ids of those stores. The other members copy it from any member that has it. A store that
 * the identity does not list has replaced a lost one.
 */
import type { NodeId } from "./types.js";

export interface InitialMember {
  readonly nodeId: NodeId;
  readonly storeId: string;
}

export interface ClusterIdentity {
  /** Distinguishes this Raft group from every other, even one with the same name. */
  readonly groupId: string;
  /** Orders the Raft groups that have had the same name. A forced recovery or a restore raises it. */
  readonly clusterEpoch: number;
  readonly initialMembers: InitialMember[];
}

/** A member's answer to a node that is bootstrapping. */
export interface IntroduceReply extends InitialMember {
  /** The id of the store that asked. It proves that the answer was given after that store was created. */
  readonly askedBy: string;
  readonly clusterIdentity: ClusterIdentity | undefined;
}

export class Bootstrap {
  readonly #self: InitialMember;
  readonly #members: readonly NodeId[];
  readonly #newStores = new Map<NodeId, string>();
  #learned: ClusterIdentity | null = null;

  constructor(self: InitialMember, members: readonly NodeId[]) {
    this.#self = self;
    this.#members = members.toSorted();
    this.#newStores.set(self.nodeId, self.storeId);
  }

  /** The members that have not yet reported a new store. */
  get awaitedMembers(): NodeId[] {
    return this.#members.filter((id) => !this.#newStores.has(id));
  }

  onReply({ nodeId, storeId, askedBy, clusterIdentity }: IntroduceReply): void {
    if (askedBy !== this.#self.storeId) return;
    if (clusterIdentity !== undefined) this.#learned ??= clusterIdentity;
    else if (this.#members.includes(nodeId)) this.#newStores.set(nodeId, storeId);
  }

  /**
   * Returns null until the cluster identity is known. The host must make the outcome durable before it tells a peer or
   * starts Raft. For a store that is known to replace a lost one, pass a null epoch, so that it never creates an
   * identity.
   */
  outcome(clusterEpoch: number | null): { clusterIdentity: ClusterIdentity; recovering: boolean } | null {
    const clusterIdentity = this.#learned ?? this.#createIdentity(clusterEpoch);
    if (clusterIdentity === null) return null;
    return {
      clusterIdentity,
      recovering: !clusterIdentity.initialMembers.some(({ storeId }) => storeId === this.#self.storeId),
    };
  }

  #createIdentity(clusterEpoch: number | null): ClusterIdentity | null {
    if (clusterEpoch === null || this.#members[0] !== this.#self.nodeId || this.awaitedMembers.length > 0) return null;
    const initialMembers = [...this.#newStores].map(([nodeId, storeId]) => ({ nodeId, storeId }));
    return { groupId: this.#self.storeId, clusterEpoch, initialMembers };
  }
}
