/** Tracks the members of a broker group, and changes them as an administrator would while the faults go on. */
import { type AddNodeOptions, type Admin, type ErrorCode, OrdoError, type RaftStatus } from "@ordomq/client";
import type { StoreLocation } from "@ordomq/commitlog";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { nodeNamed, NUMBERS_PER_GROUP } from "../history/numbering.js";
import { isNotRegistered } from "../util/registration.js";
import { eventually, sleep } from "../util/waiting.js";
import { CorruptedNodes, minorityOf } from "./corruption.js";

const MAX_NODES = 7;
const DEADLINE_MS = 2000;
const RETRY_DELAY_MS = 150;
/** This many tries take longer than any fault lasts. */
const MAX_TRIES = 4000;
/** The errors that faults can explain. */
const TRANSIENT_ERRORS: readonly ErrorCode[] = [
  "DEADLINE_EXCEEDED",
  "NAME_SERVER_UNREACHABLE",
  "UNAVAILABLE",
  "UNSAFE_CHANGE",
];

/** What a runner provides for membership changes. */
export interface MembershipHost {
  readonly clock: Clock;
  readonly record: Recorder;
  readonly minVoters: number;
  readonly mayHaveArchives: boolean;
  admin(): Promise<Admin>;
  locate(node: string): StoreLocation;
  /** Chooses the address and store directory of a new node. */
  prepare(node: string): Promise<Pick<AddNodeOptions, "address" | "storeDirectory">>;
  start(node: string, conf: string): Promise<void>;
  retire(node: string): Promise<void>;
}

/** Makes one membership change at a time, in the background, and retries it until it is committed. */
export class Membership {
  readonly brokerName: string;
  readonly group: number;
  readonly corruptedNodes: CorruptedNodes;
  readonly #host: MembershipHost;
  readonly #nodes: Set<string>;
  /** The nodes that are voters whatever the outcome of the current change. */
  readonly #voters: Set<string>;
  readonly #readReplicas = new Map<string, string>();
  #namesUsed: number;
  #busy = false;
  #removalsAllowed = true;
  #closed = false;

  constructor(brokerName: string, group: number, initialMembers: readonly string[], host: MembershipHost) {
    this.brokerName = brokerName;
    this.group = group;
    this.#host = host;
    this.#nodes = new Set(initialMembers);
    this.#voters = new Set(initialMembers);
    this.#namesUsed = initialMembers.length;
    this.corruptedNodes = new CorruptedNodes(this, (node) => host.locate(node));
  }

  get nodes(): string[] {
    return [...this.#nodes];
  }

  /** How many nodes may fail, whichever they are. */
  get faultTolerance(): number {
    return minorityOf(this.#voters.size);
  }

  get mayHaveArchives(): boolean {
    return this.#host.mayHaveArchives;
  }

  /** Whether every node is a voter, and no change is under way. */
  get stable(): boolean {
    return !this.#busy && this.#voters.size === this.#nodes.size;
  }

  locate(node: string): StoreLocation {
    return this.#host.locate(node);
  }

  /**
   * Begins to add a node. Like `remove` and `replace`, it returns a description of the change, or null if the change is
   * not possible.
   */
  add(role: "voter" | "readReplica"): string | null {
    const node = this.#nextName();
    return node === null ? null : this.#begin(node, () => this.#add(node, role));
  }

  remove(node: string): string | null {
    return this.#mayRemove(node) ? this.#begin(node, () => this.#remove(node)) : null;
  }

  replace(node: string, removeFirst: boolean): string | null {
    const successor = this.#nextName();
    if (successor === null || !this.#nodes.has(node)) return null;
    return this.#begin(`${node} by ${successor}`, async () => {
      if (removeFirst && this.#mayRemove(node)) await this.#remove(node);
      await this.#add(successor, "voter");
      await this.corruptedNodes.refresh();
      if (this.#mayRemove(node)) await this.#remove(node);
    });
  }

  /** Requests a transfer of leadership once, without retries. */
  transferLeader(nodeId: string): void {
    this.#host
      .admin()
      .then((admin) => admin.transferLeader({ ...this.#callOptions, nodeId }))
      .catch(
        (error: unknown) => isOneOf(error, [...TRANSIENT_ERRORS, "INVALID_ARGUMENT"]) || this.#recordUnexpected(error),
      );
  }

  /** Waits for the current change, and promotes each read replica, so that every node can be read as the leader. */
  async finishChanges(progressTimeoutMs: number): Promise<boolean> {
    const idle = (): Promise<boolean> => eventually(this.#host.clock, progressTimeoutMs, () => !this.#busy);
    if (!(await idle())) return false;
    this.#begin("", async () => {
      for (const [nodeId, address] of this.#readReplicas) {
        await this.#retry((admin) => admin.addNode({ ...this.#callOptions, nodeId, address }));
        await this.#awaitPromotion(nodeId);
      }
    });
    return idle();
  }

  /** Forbids further removals. A replacement that has not reached its removal skips it. */
  stopRemoving(): void {
    this.#removalsAllowed = false;
  }

  close(): void {
    this.#closed = true;
  }

  get #callOptions(): { brokerName: string; deadlineMs: number } {
    return { brokerName: this.brokerName, deadlineMs: DEADLINE_MS };
  }

  #nextName(): string | null {
    const room = this.#nodes.size < MAX_NODES && this.#namesUsed < NUMBERS_PER_GROUP;
    return room ? nodeNamed(this.group, this.#namesUsed) : null;
  }

  /** The corrupted nodes must remain a minority after the removal. */
  #mayRemove(node: string): boolean {
    if (!this.#removalsAllowed) return false;
    if (!this.#voters.has(node)) return this.#nodes.has(node);
    const left = this.#voters.size - 1;
    const corrupted = this.corruptedNodes.corrupted.filter((other) => other !== node);
    return left >= this.#host.minVoters && corrupted.length <= minorityOf(left);
  }

  #begin(detail: string, change: () => Promise<void>): string | null {
    if (this.#busy) return null;
    this.#busy = true;
    change().then(
      () => (this.#busy = false),
      (error: unknown) => this.#recordUnexpected(error),
    );
    return detail;
  }

  async #add(nodeId: string, role: "voter" | "readReplica"): Promise<void> {
    this.#namesUsed++;
    const place = await this.#host.prepare(nodeId);
    const readReplica = role === "readReplica";
    const { conf } = await this.#retry((admin) =>
      admin.addNode({ ...this.#callOptions, ...place, nodeId, readReplica }),
    );
    await this.#host.start(nodeId, conf);
    this.#nodes.add(nodeId);
    this.#host.record({ type: "member", node: nodeId, change: "added" });
    if (readReplica) this.#readReplicas.set(nodeId, place.address);
    else await this.#awaitPromotion(nodeId);
  }

  async #awaitPromotion(node: string): Promise<void> {
    const isVoter = ({ members }: RaftStatus): boolean =>
      members.some(({ nodeId, role }) => nodeId === node && (role === "follower" || role === "leader"));
    await this.#retry(async (admin) => ((await this.#isCommitted(admin, isVoter)) ? true : null));
    this.#voters.add(node);
  }

  async #remove(node: string): Promise<void> {
    this.#voters.delete(node);
    const isRemoved = ({ members }: RaftStatus): boolean => members.every(({ nodeId }) => nodeId !== node);
    await this.#retry(async (admin) => {
      try {
        return await admin.removeNode({ ...this.#callOptions, nodeId: node });
      } catch (error) {
        // An earlier try has removed the node, but that change may not be committed yet.
        if (!isOneOf(error, ["INVALID_ARGUMENT"])) throw error;
        return (await this.#isCommitted(admin, isRemoved)) ? true : null;
      }
    });
    this.#nodes.delete(node);
    this.#readReplicas.delete(node);
    this.#host.record({ type: "member", node, change: "removed" });
    await this.#host.retire(node);
  }

  /**
   * Whether a committed membership satisfies `predicate`. `raftStatus` shows a change before it is committed, so this
   * also asks to add an existing voter, a request that is answered only after the commit.
   */
  async #isCommitted(admin: Admin, predicate: (status: RaftStatus) => boolean): Promise<boolean> {
    const [status] = await admin.raftStatus({ brokerNames: [this.brokerName], deadlineMs: DEADLINE_MS });
    const voter = status?.members.find(({ nodeId, address }) => this.#voters.has(nodeId) && address !== "");
    if (status === undefined || voter === undefined || !predicate(status)) return false;
    return predicate(await admin.addNode({ ...this.#callOptions, nodeId: voter.nodeId, address: voter.address }));
  }

  async #retry<T>(attempt: (admin: Admin) => Promise<T | null>): Promise<T> {
    const admin = await this.#host.admin();
    for (let tries = 0; tries < MAX_TRIES && !this.#closed; tries++) {
      const result = await attempt(admin).catch((error: unknown) =>
        isOneOf(error, TRANSIENT_ERRORS) || isNotRegistered(error) ? null : Promise.reject(error),
      );
      if (result !== null) return result;
      await sleep(this.#host.clock, RETRY_DELAY_MS);
    }
    throw new Error("the retries have run out");
  }

  #recordUnexpected(error: unknown): void {
    const detail = `a membership change or a transfer of leadership in ${this.brokerName} failed: ${String(error)}`;
    if (!this.#closed) this.#host.record({ type: "trouble", kind: "unexpected error", detail });
  }
}

function isOneOf(error: unknown, codes: readonly ErrorCode[]): boolean {
  return error instanceof OrdoError && codes.includes(error.code);
}
