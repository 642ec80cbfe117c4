import { type Pass, topicNeed } from "@ordomq/access";
import { systemClock } from "@ordomq/protocol";
import type { Account } from "./account.js";
import type { Backend } from "./backend.js";
import type { Caller, Dialect } from "./caller.js";
import { Renewals } from "./renewals.js";
import type { Resource, TelemetryCommand } from "./schema.js";

const HEARTBEAT_MS = { usual: 10_000, rust: 30_000 } as const;
/** A client that has missed this many heartbeats counts as dead. */
const MISSED_HEARTBEATS = 3;
/** A client opens a broken telemetry stream again after a second. */
const RECONNECT_GRACE_MS = 5000;
const MAX_TOPICS = 1000;

/** A telemetry stream, which is the only way for a server to send a client a command. */
export interface Line {
  readonly writableNeedDrain: boolean;
  write(command: TelemetryCommand): unknown;
}

export interface Publication {
  /** The topic as the client names it. */
  readonly resource: Resource | undefined;
  /** The client has sent a transaction to the topic, and so has a transaction checker. */
  readonly transacts: boolean;
}

/**
 * The state that this node keeps for one RocketMQ client: its liveness, telemetry streams, topics and renewals. None of
 * it is needed to serve the client's calls, so the client can move to another node at any time.
 */
export class RemoteClient {
  readonly dialect: Dialect;
  readonly renewals: Renewals;
  readonly publications = new Map<string, Publication>();
  readonly #lines = new Set<Line>();
  readonly #silentAfterMs: number;
  /** The principal of the client's last call. */
  #pass: Pass | null = null;
  #heardAtMs = systemClock.now();
  /** The client's last telemetry stream has ended, and it has made no call since. */
  #lost = false;

  constructor(backend: Backend, { dialect, language }: Pick<Caller, "dialect" | "language">) {
    this.dialect = dialect;
    this.#silentAfterMs = MISSED_HEARTBEATS * (language === "RUST" ? HEARTBEAT_MS.rust : HEARTBEAT_MS.usual);
    this.renewals = new Renewals(backend);
  }

  get live(): boolean {
    return !this.#lost && !this.#silent;
  }

  get forgettable(): boolean {
    return this.#lines.size === 0 && this.#silent;
  }

  /** A telemetry stream that can be written to now. */
  get line(): Line | undefined {
    return this.live ? [...this.#lines].find((line) => !line.writableNeedDrain) : undefined;
  }

  get #silent(): boolean {
    return systemClock.now() - this.#heardAtMs >= this.#silentAfterMs;
  }

  /** A check reveals the message, and the answer decides it, so the client must have the right to send to the topic. */
  mayBeAskedAbout(topic: string): boolean {
    return this.line !== undefined && this.#pass?.allows(topicNeed(topic, "PUB")) === true;
  }

  hear(pass: Pass): void {
    this.#pass = pass;
    this.#heardAtMs = systemClock.now();
    this.#lost = false;
  }

  publishes(topic: string, resource: Resource | undefined, transacts: boolean): void {
    const known = this.publications.get(topic);
    if (known === undefined ? this.publications.size >= MAX_TOPICS : known.transacts || !transacts) return;
    this.publications.set(topic, { resource, transacts });
  }

  attach(line: Line): void {
    this.#lines.add(line);
  }

  detach(line: Line): void {
    if (!this.#lines.delete(line) || this.#lines.size > 0) return;
    this.#lost = true;
    this.renewals.shorten(RECONNECT_GRACE_MS);
  }

  onLent(account: Account, loanId: string, size: number, peer: string): void {
    this.renewals.onLent(account, loanId, size, peer);
    if (this.#lost) this.renewals.shorten(RECONNECT_GRACE_MS);
  }

  terminate(): void {
    this.renewals.shorten(0);
    this.renewals.forget();
    this.publications.clear();
  }
}
