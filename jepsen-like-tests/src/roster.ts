/** Tracks the members of a broker group, and changes them as an administrator would while the faults go on. */
import { type AddNodeOptions, type Admin, type ErrorCode, OrdoError, type RaftStatus } from "@ordomq/client";
import type { StoreLocation } from "@ordomq/commitlog";
import type { Clock } from "@ordomq/protocol";
import { Casualties, minorityOf } from "./damage.js";
import type { Recorder } from "./history/events.js";
import { NUMBERS_PER_GROUP, nodeNamed } from "./numbering.js";
import { eventually, sleep } from "./waiting.js";

const MOST_NODES = 7;
const DEADLINE_MS = 2000;
const REST_MS = 150;
/** Longer than any fault lasts. */
const MOST_TRIES = 4000;
/** The errors that faults can explain. */
const PASSING: readonly ErrorCode[] = ["DEADLINE_EXCEEDED", "NAME_SERVER_UNREACHABLE", "UNAVAILABLE", "UNSAFE_CHANGE"];

/** What a runner provides for membership changes. */
export interface Site {
  readonly clock: Clock;
  readonly record: Recorder;
  readonly leastVoters: number;
  admin(): Promise<Admin>;
  locate(node: string): StoreLocation;
  /** Chooses the address and store directory of a new node. */
  prepare(node: string): Promise<Pick<AddNodeOptions, "address" | "storeDirectory">>;
  start(node: string, conf: string): Promise<void>;
  retire(node: string): Promise<void>;
}

/** Makes one membership change at a time, in the background, and retries it until it is committed. */
export class Roster {
  readonly brokerName: string;
  readonly group: number;
  readonly casualties: Casualties;
  readonly #site: Site;
  readonly #nodes: Set<string>;
  /** The nodes that are voters whatever the outcome of the current change. */
  readonly #voters: Set<string>;
  readonly #readReplicas = new Map<string, string>();
  #named: number;
  #busy = false;
  #removing = true;
  #closed = false;

  constructor(brokerName: string, group: number, founders: readonly string[], site: Site) {
    this.brokerName = brokerName;
    this.group = group;
    this.#site = site;
    this.#nodes = new Set(founders);
    this.#voters = new Set(founders);
    this.#named = founders.length;
    this.casualties = new Casualties(this, (node) => site.locate(node));
  }

  get nodes(): string[] {
    return [...this.#nodes];
  }

  /** How many nodes may fail, whichever they are. */
  get spare(): number {
    return minorityOf(this.#voters.size);
  }

  /** Whether every node is a voter, and no change is under way. */
  get steady(): boolean {
    return !this.#busy && this.#voters.size === this.#nodes.size;
  }

  /** Like `remove` and `replace`, returns a description of the change that has begun, or null if it is not possible. */
  add(seat: "voter" | "readReplica"): string | null {
    const node = this.#nextName();
    return node === null ? null : this.#begin(node, () => this.#add(node, seat));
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
      await this.casualties.review();
      if (this.#mayRemove(node)) await this.#remove(node);
    });
  }

  /** Requests a transfer of leadership once, without retries. */
  transferLeader(nodeId: string): void {
    this.#site
      .admin()
      .then((admin) => admin.transferLeader({ ...this.#call, nodeId }))
      .catch((error: unknown) => isOneOf(error, [...PASSING, "INVALID_ARGUMENT"]) || this.#complain(error));
  }

  /** Waits for the current change, and promotes each read replica, so that every node can be read as the leader. */
  async settle(patienceMs: number): Promise<boolean> {
    const idle = (): Promise<boolean> => eventually(this.#site.clock, patienceMs, () => !this.#busy);
    if (!(await idle())) return false;
    this.#begin("", async () => {
      for (const [nodeId, address] of this.#readReplicas) {
        await this.#insist((admin) => admin.addNode({ ...this.#call, nodeId, address }));
        await this.#awaitVote(nodeId);
      }
    });
    return idle();
  }

  /** Forbids further removals. A replacement that has not reached its removal skips it. */
  stopRemoving(): void {
    this.#removing = false;
  }

  close(): void {
    this.#closed = true;
  }

  get #call(): { brokerName: string; deadlineMs: number } {
    return { brokerName: this.brokerName, deadlineMs: DEADLINE_MS };
  }

  #nextName(): string | null {
    const room = this.#nodes.size < MOST_NODES && this.#named < NUMBERS_PER_GROUP;
    return room ? nodeNamed(this.group, this.#named) : null;
  }

  /** The corrupted nodes must remain a minority after the removal. */
  #mayRemove(node: string): boolean {
    if (!this.#removing) return false;
    if (!this.#voters.has(node)) return this.#nodes.has(node);
    const left = this.#voters.size - 1;
    const damaged = this.casualties.damaged.filter((other) => other !== node);
    return left >= this.#site.leastVoters && damaged.length <= minorityOf(left);
  }

  #begin(detail: string, change: () => Promise<void>): string | null {
    if (this.#busy) return null;
    this.#busy = true;
    change().then(
      () => (this.#busy = false),
      (error: unknown) => this.#complain(error),
    );
    return detail;
  }

  async #add(nodeId: string, seat: "voter" | "readReplica"): Promise<void> {
    this.#named++;
    const place = await this.#site.prepare(nodeId);
    const readReplica = seat === "readReplica";
    const { conf } = await this.#insist((admin) => admin.addNode({ ...this.#call, ...place, nodeId, readReplica }));
    await this.#site.start(nodeId, conf);
    this.#nodes.add(nodeId);
    this.#site.record({ type: "member", node: nodeId, change: "added" });
    if (readReplica) this.#readReplicas.set(nodeId, place.address);
    else await this.#awaitVote(nodeId);
  }

  async #awaitVote(node: string): Promise<void> {
    const votes = ({ members }: RaftStatus): boolean =>
      members.some(({ nodeId, role }) => nodeId === node && (role === "follower" || role === "leader"));
    await this.#insist(async (admin) => ((await this.#isCommitted(admin, votes)) ? true : null));
    this.#voters.add(node);
  }

  async #remove(node: string): Promise<void> {
    this.#voters.delete(node);
    const lacks = ({ members }: RaftStatus): boolean => members.every(({ nodeId }) => nodeId !== node);
    await this.#insist(async (admin) => {
      try {
        return await admin.removeNode({ ...this.#call, nodeId: node });
      } catch (error) {
        // An earlier try has removed the node, but that change may not be committed yet.
        if (!isOneOf(error, ["INVALID_ARGUMENT"])) throw error;
        return (await this.#isCommitted(admin, lacks)) ? true : null;
      }
    });
    this.#nodes.delete(node);
    this.#readReplicas.delete(node);
    this.#site.record({ type: "member", node, change: "removed" });
    await this.#site.retire(node);
  }

  /** A status shows a change before it is committed. A request to add an existing voter is answered only afterwards. */
  async #isCommitted(admin: Admin, holds: (status: RaftStatus) => boolean): Promise<boolean> {
    const [status] = await admin.raftStatus({ brokerNames: [this.brokerName], deadlineMs: DEADLINE_MS });
    const voter = status?.members.find(({ nodeId, address }) => this.#voters.has(nodeId) && address !== "");
    if (status === undefined || voter === undefined || !holds(status)) return false;
    return holds(await admin.addNode({ ...this.#call, nodeId: voter.nodeId, address: voter.address }));
  }

  async #insist<T>(attempt: (admin: Admin) => Promise<T | null>): Promise<T> {
    const admin = await this.#site.admin();
    for (let tries = 0; tries < MOST_TRIES && !this.#closed; tries++) {
      const result = await attempt(admin).catch((error: unknown) =>
        isOneOf(error, PASSING) ? null : Promise.reject(error),
      );
      if (result !== null) return result;
      await sleep(this.#site.clock, REST_MS);
    }
    throw new Error("it was given up");
  }

  #complain(error: unknown): void {
    const detail = `a change of the members or the leader of ${this.brokerName} failed: ${String(error)}`;
    if (!this.#closed) this.#site.record({ type: "trouble", kind: "unexpected error", detail });
  }
}

function isOneOf(error: unknown, codes: readonly ErrorCode[]): boolean {
  return error instanceof OrdoError && codes.includes(error.code);
}
