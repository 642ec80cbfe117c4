/**
 * Tells a group's first start from a node that has lost its disk. Both begin with an empty store, but the second has
 * forgotten votes and entries, and two such nodes would elect an empty log.
 *
 * The member with the least id founds the group, once every other member has told it that its store is new, and
 * records the ids of those stores. The others take that record from any member that has it. A store that the record
 * does not name has replaced a lost one.
 */
import type { NodeId } from "./types.js";

export interface Founder {
  readonly nodeId: NodeId;
  readonly storeId: string;
}

export interface Founding {
  /** Tells this group from any other, even one of the same name. */
  readonly groupId: string;
  /** Orders the groups that have borne one name. */
  readonly incarnation: number;
  readonly founders: Founder[];
}

/** What a member says of itself. */
export interface Introduction extends Founder {
  /** The store that asked. It proves that the answer was given after that store was made. */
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

  /** The members that have not been heard from. */
  get awaited(): NodeId[] {
    return this.#members.filter((id) => !this.#newStores.has(id));
  }

  hear({ nodeId, storeId, askedBy, founding }: Introduction): void {
    if (askedBy !== this.#self.storeId) return;
    if (founding !== undefined) this.#heard ??= founding;
    else if (this.#members.includes(nodeId)) this.#newStores.set(nodeId, storeId);
  }

  /**
   * Null until the group is known. The host makes the outcome durable before it tells anyone or starts Raft.
   * A store that is known to replace another gives no `incarnation`, and founds nothing.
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
