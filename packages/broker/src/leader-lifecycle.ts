import type { LogIndex, RaftStatus } from "@ordomq/raft";
import { LeaderServices } from "./leader-services.js";
import { Leadership } from "./leader/leadership.js";
import type { NodeServices } from "./leader/node-services.js";
import { Timestamper } from "./leader/timestamper.js";
import type { NodeContext } from "./node-context.js";
import type { Applier } from "./replication/applier.js";
import { SlidingWindowLimit } from "./replication/sliding-window-limit.js";
import { MessageReader } from "./storage/message-reader.js";

/** How many non-urgent leadership transfers this node may start in ten minutes. */
const MAX_OPTIONAL_TRANSFERS = 2;

/**
 * Starts the leader's services once this node has won an election and applied its whole log, and ends them when the
 * node loses its leadership.
 */
export class LeaderLifecycle {
  readonly #context: NodeContext;
  readonly #applier: Applier;
  readonly #node: NodeServices;
  #services: LeaderServices | null = null;
  /** Set while the node leads but does not serve yet: the entry that it must apply first. */
  #awaited: { readonly term: number; readonly index: LogIndex; readonly sinceMs: number } | null = null;

  constructor(context: NodeContext, applier: Applier, node: Omit<NodeServices, "transferLimit">) {
    this.#context = context;
    this.#applier = applier;
    this.#node = { ...node, transferLimit: new SlidingWindowLimit(context.clock, MAX_OPTIONAL_TRANSFERS) };
  }

  /** Null unless the node is serving as leader. */
  get services(): LeaderServices | null {
    return this.#services?.leadership.ended === false ? this.#services : null;
  }

  /** Call whenever Raft or the applier has made progress. Returns true if the node has just started to serve. */
  update(status: RaftStatus, mayStart: boolean): boolean {
    const leads = status.leaderStartIndex !== null;
    if (!leads || this.services?.leadership.term !== status.term) this.end();
    const waiting = leads && mayStart && this.services === null;
    const starts = waiting && this.#hasAppliedLog(status);
    if (starts || !waiting) this.#awaited = null;
    if (starts) this.#start();
    this.services?.leadership.releaseReads();
    this.services?.leadership.releaseSlaveWaiters();
    return starts;
  }

  end(): void {
    this.services?.leadership.end();
  }

  #hasAppliedLog({ term, lastIndex, commitIndex, durableIndex }: RaftStatus): boolean {
    const { clock, config } = this.#context;
    const nowMs = clock.now();
    if (this.#awaited?.term !== term) this.#awaited = { term, index: lastIndex, sinceMs: nowMs };
    const { index, sinceMs } = this.#awaited;
    if (this.#applier.appliedIndex >= index) return true;
    // A node that is rebuilding its index has a complete log, so it can win an election long before it can serve. It
    // transfers leadership if applying, and not replication, is what keeps it waiting.
    if (Math.min(commitIndex, durableIndex) < index) this.#awaited = { term, index, sinceMs: nowMs };
    else if (nowMs - sinceMs > config.electionTimeoutMs) this.#node.replica.transferLeadership();
    return false;
  }

  #start(): void {
    const { clock, config, log } = this.#context;
    const { replica, peers } = this.#node;
    const timestamper = new Timestamper(this.#applier.state, clock, peers.clock);
    const leadership = new Leadership(replica, this.#applier, timestamper, clock, config.mode === "syncMaster");
    const reader = new MessageReader(this.#context, replica, this.#applier, this.#node.archives.reader);
    this.#services = new LeaderServices(this.#context, leadership, reader, this.#node);
    log.info({ term: leadership.term }, "serving as leader");
  }
}
