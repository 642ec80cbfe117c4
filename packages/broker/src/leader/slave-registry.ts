import { LIMITS, OrdoError } from "@ordomq/protocol";
import type { Term } from "@ordomq/raft";
import type { NodeContext } from "../node-context.js";
import type { NodeServices } from "./node-services.js";

/** A master's slaves. A slave becomes a non-voting member when it first connects. */
export class SlaveRegistry {
  readonly #context: NodeContext;
  readonly #node: NodeServices;

  constructor(context: NodeContext, node: NodeServices) {
    this.#context = context;
    this.#node = node;
  }

  /** True on a SYNC_MASTER that can reach no slave. */
  get lacksSlave(): boolean {
    const { config } = this.#context;
    return config.mode === "syncMaster" && !this.#node.replica.followers.some(({ reachable }) => reachable);
  }

  /**
   * Throws on a SYNC_MASTER without a slave, where a send could only end with an unknown outcome. The error is
   * transient, so the producer waits.
   */
  checkSlave(): void {
    if (!this.lacksSlave) return;
    const { brokerName } = this.#context.config;
    throw new OrdoError("UNAVAILABLE", `${brokerName} is a SYNC_MASTER, and has no slave in reach`);
  }

  /** Adds one connected slave that is not a member yet, if there is one. */
  addNewSlave(term: Term): void {
    const { replica, peers } = this.#node;
    const { members } = replica;
    const id = peers.callers.find(
      (each) => peers.addressBook.get(each)?.hello.kind === "slave" && !members.some((member) => member.id === each),
    );
    if (id === undefined || members.length >= LIMITS.members) return;
    const address = peers.addressBook.peerAddressOf(id, members);
    if (replica.changeMembers(term, [...members, { id, address, role: "reader" }]) === null) return;
    this.#context.log.info({ slave: id, address }, "a slave has joined");
  }
}
