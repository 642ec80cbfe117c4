/** The state that the gateway keeps for each RocketMQ client that calls this node. */
import { type Principal, topicPermission } from "@ordomq/auth";
import type { ClusterApi } from "@ordomq/broker";
import type { Clock } from "@ordomq/runtime";
import type { Caller, Dialect } from "./caller.js";
import { Renewals } from "./renewals.js";
import type { Resource, TelemetryCommand } from "./schema.js";
import type { SubscriptionRef } from "./subscription-ref.js";

const HEARTBEAT_MS = { usual: 10_000, rust: 30_000 } as const;
/** A client that has missed this many heartbeats counts as dead. */
const MISSED_HEARTBEATS = 3;
/** A client opens a broken telemetry stream again after a second. */
const RECONNECT_GRACE_MS = 5000;
const MAX_TOPICS = 1000;

/** A telemetry stream, which is the only way for a server to send a client a command. */
export interface TelemetryStream {
  readonly writableNeedDrain: boolean;
  write(command: TelemetryCommand): unknown;
}

export interface PublishedTopic {
  /** The topic as the client names it. */
  readonly resource: Resource | undefined;
  /** The client has sent a transaction to the topic, and so has a transaction checker. */
  readonly hasChecker: boolean;
}

/**
 * The state that this node keeps for one RocketMQ client: its liveness, telemetry streams, topics and renewals. None of
 * it is needed to serve the client's calls, so the client can move to another node at any time.
 */
export class RemoteClient {
  readonly dialect: Dialect;
  readonly renewals: Renewals;
  readonly publishedTopics = new Map<string, PublishedTopic>();
  readonly #clock: Clock;
  readonly #streams = new Set<TelemetryStream>();
  readonly #silentAfterMs: number;
  /** The principal of the client's last call. */
  #principal: Principal | null = null;
  #lastCallAtMs: number;
  /** The client's last telemetry stream has ended, and it has made no call since. */
  #disconnected = false;

  constructor(clock: Clock, cluster: ClusterApi, { dialect, language }: Pick<Caller, "dialect" | "language">) {
    this.#clock = clock;
    this.#lastCallAtMs = clock.now();
    this.dialect = dialect;
    this.#silentAfterMs = MISSED_HEARTBEATS * (language === "RUST" ? HEARTBEAT_MS.rust : HEARTBEAT_MS.usual);
    this.renewals = new Renewals(clock, cluster);
  }

  get live(): boolean {
    return !this.#disconnected && !this.#silent;
  }

  get expired(): boolean {
    return this.#streams.size === 0 && this.#silent;
  }

  /** A telemetry stream that can be written to now. */
  get stream(): TelemetryStream | undefined {
    return this.live ? [...this.#streams].find((stream) => !stream.writableNeedDrain) : undefined;
  }

  get #silent(): boolean {
    return this.#clock.now() - this.#lastCallAtMs >= this.#silentAfterMs;
  }

  /** A check reveals the message, and the answer decides it, so the client must have the right to send to the topic. */
  canAnswerChecks(topic: string): boolean {
    return this.stream !== undefined && this.#principal?.allows(topicPermission(topic, "PUB")) === true;
  }

  recordCall(principal: Principal): void {
    this.#principal = principal;
    this.#lastCallAtMs = this.#clock.now();
    this.#disconnected = false;
  }

  addPublishedTopic(topic: string, resource: Resource | undefined, hasChecker: boolean): void {
    const known = this.publishedTopics.get(topic);
    if (known === undefined ? this.publishedTopics.size >= MAX_TOPICS : known.hasChecker || !hasChecker) return;
    this.publishedTopics.set(topic, { resource, hasChecker });
  }

  attach(stream: TelemetryStream): void {
    this.#streams.add(stream);
  }

  detach(stream: TelemetryStream): void {
    if (!this.#streams.delete(stream) || this.#streams.size > 0) return;
    this.#disconnected = true;
    this.renewals.shorten(RECONNECT_GRACE_MS);
  }

  onDelivered(subscription: SubscriptionRef, receiptId: string, size: number, peer: string): void {
    this.renewals.onDelivered(subscription, receiptId, size, peer);
    if (this.#disconnected) this.renewals.shorten(RECONNECT_GRACE_MS);
  }

  terminate(): void {
    this.renewals.shorten(0);
    this.renewals.clear();
    this.publishedTopics.clear();
  }
}
