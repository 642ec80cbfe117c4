import {
  type Order,
  OrdoError,
  type QueueAddress,
  queuesOf,
  slotOfKey,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import type { Cluster } from "../cluster/cluster.js";
import type { Lane } from "./lane.js";
import type { Ledger } from "./ledger.js";
import { KeyTable, type OrderKey } from "./order-key.js";
import type { Holder, Send } from "./send.js";

/** A look-up gives up this soon, to leave its reason for the sends whose deadline comes, and then starts again. */
const LOOKUP_MS = 5000;

export interface RouterOptions {
  readonly cluster: Cluster;
  readonly ledger: Ledger;
  readonly strictOnly: boolean;
  readonly deadlineMs: number;
  readonly laneFor: (topic: Topic, queue: QueueAddress) => Lane;
}

/** Picks the queue for each of one producer's messages to one topic, and holds them in order until it can. */
export class TopicRouter implements Holder {
  readonly keys: KeyTable;
  problem: string;
  readonly #name: string;
  readonly #options: RouterOptions;
  readonly #waiting = new Set<Send>();
  /** One for each queue of the layout, whether its group is up or not. */
  #lanes: readonly Lane[] | null = null;
  #lookingUp = false;
  /** Whether any send has had an order key, even one that has failed since. */
  #keyed = false;
  #turn: number;

  constructor(name: string, options: RouterOptions) {
    this.keys = new KeyTable(name);
    this.problem = `the route of topic ${name} is still being looked up`;
    this.#name = name;
    this.#options = options;
    this.#turn = Math.floor(options.cluster.random.fraction() * 2 ** 20);
  }

  /** True when forgetting this router would lose nothing. */
  get blank(): boolean {
    return this.#lanes === null && !this.#lookingUp && this.keys.empty;
  }

  /**
   * The key for a new send; throws if it is blocked. The route is looked up even so, since the block is lifted if the
   * topic turns out not to be strict.
   */
  admit(orderKey: string): OrderKey {
    this.#keyed = true;
    this.#needRoute();
    return this.keys.admit(orderKey);
  }

  route(send: Send): void {
    if (this.#lanes === null) {
      this.#waiting.add(send);
      return this.#needRoute();
    }
    const { key } = send;
    const slots = this.#lanes.length;
    const lane = key?.lane ?? this.#lanes[key === null ? this.#turn++ % slots : slotOfKey(key.name, slots)];
    if (lane === undefined) throw new Error(`topic ${this.#name} has no queues`);
    if (key !== null) key.lane = lane;
    lane.enqueue(send);
  }

  withdraw(send: Send): boolean {
    return this.#waiting.delete(send);
  }

  /** Every send that waits here can be withdrawn, so none is ever abandoned. */
  abandon(): void {}

  forgetRoute(): void {
    this.#lanes = null;
    this.#options.cluster.topics.forget(this.#name);
  }

  #needRoute(): void {
    if (this.#lanes === null && !this.#lookingUp) void this.#lookUp();
  }

  async #lookUp(): Promise<void> {
    const { cluster, ledger, strictOnly, deadlineMs } = this.#options;
    const order = (): Order | null =>
      this.#waiting.size === 0 ? null : strictOnly || this.#keyed ? "strict" : "normal";
    this.#lookingUp = true;
    for (let attempt = 1; attempt === 1 || this.#waiting.size > 0; attempt++) {
      try {
        const deadlineAtMs = cluster.clock.now() + Math.min(LOOKUP_MS, deadlineMs / 2) * attempt;
        const topic = await cluster.topics.find(this.#name, deadlineAtMs, order);
        if (topic !== null) this.#adopt(topic);
      } catch (cause) {
        const error = toOrdoError(cause);
        if (error.code === "DEADLINE_EXCEEDED") this.problem = error.message;
        else for (const send of this.#waiting) if (this.withdraw(send)) ledger.notStored(send, error);
      }
    }
    this.#lookingUp = false;
    ledger.changes.announce();
  }

  #adopt(topic: Topic): void {
    const { strictOnly, laneFor } = this.#options;
    if (strictOnly && topic.order !== "strict") {
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic.name} is not strictly ordered, and this producer requires that`,
      );
    }
    this.keys.setStrict(topic.order === "strict");
    this.#lanes = queuesOf(topic).map((queue) => laneFor(topic, queue));
    for (const send of this.#waiting) this.route(send);
    this.#waiting.clear();
  }
}
