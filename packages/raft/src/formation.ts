/**
 * Bootstraps a Raft group, and tells its first start from the restart of a node that has lost its disk. Both begin with
 * an empty store, but the second node has forgotten votes and entries, and two such nodes would elect an empty log.
 *
 * The member with the lowest id creates the cluster identity, once every other member has reported that its store is
 * new. The identity lists the ids of those stores. The other members copy it from any member that has it. A store that
 * the identity does not list has replaced a lost one.
 */
import type { NodeId } from "./types.js";

export interface Founder {
  readonly nodeId: NodeId;
  readonly storeId: string;
}

export interface Founding {
  /** Distinguishes this Raft group from every other, even one with the same name. */
  readonly groupId: string;
  /** Orders the Raft groups that have had the same name. A forced recovery or a restore raises it. */
  readonly incarnation: number;
  readonly founders: Founder[];
}

/** A member's answer to a node that is bootstrapping. */
export interface Introduction extends Founder {
  /** The id of the store that asked. It proves that the answer was given after that store was created. */
  readonly askedBy: string;
  readonly founding: Founding | undefined;
}

export class Formation {
  readonly #self: Founder;
  readonly #members: readonly NodeId[];
  readonly #newStores = new Map<NodeId, string>();
  #heard: Founding | null = null;

  constructor(self: Founder, members: readonly NodeId[]) {
    this.#self = self;
    this.#members = members.toSorted();
    this.#newStores.set(self.nodeId, self.storeId);
  }

  /** The members that have not yet reported a new store. */
  get awaited(): NodeId[] {
    return this.#members.filter((id) => !this.#newStores.has(id));
  }

  hear({ nodeId, storeId, askedBy, founding }: Introduction): void {
    if (askedBy !== this.#self.storeId) return;
    if (founding !== undefined) this.#heard ??= founding;
    else if (this.#members.includes(nodeId)) this.#newStores.set(nodeId, storeId);
  }

  /**
   * Returns null until the cluster identity is known. The host must make the outcome durable before it tells a peer or
   * starts Raft. A store that is known to replace another passes a null epoch, and never creates an identity.
   */
  outcome(incarnation: number | null): { founding: Founding; recovering: boolean } | null {
    const founding = this.#heard ?? this.#found(incarnation);
    if (founding === null) return null;
    return { founding, recovering: !founding.founders.some(({ storeId }) => storeId === this.#self.storeId) };
  }

  #found(incarnation: number | null): Founding | null {
    if (incarnation === null || this.#members[0] !== this.#self.nodeId || this.awaited.length > 0) return null;
    const founders = [...this.#newStores].map(([nodeId, storeId]) => ({ nodeId, storeId }));
    return { groupId: this.#self.storeId, incarnation, founders };
  }
}
