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
import { resolveQueue } from "../cluster/queue-choice.js";
import type { Lane } from "./lane.js";
import type { Ledger } from "./ledger.js";
import { invalid } from "./message.js";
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

interface Route {
  readonly topic: Topic;
  /** One for each queue of the layout, whether its group is up or not. */
  readonly lanes: readonly Lane[];
  /** Those whose groups are up, or all if none is. */
  live: readonly Lane[];
}

/** Picks the queue for each of one producer's messages to one topic, and holds them in order until it can. */
export class TopicRouter implements Holder {
  readonly keys: KeyTable;
  problem: string;
  readonly #name: string;
  readonly #options: RouterOptions;
  readonly #waiting = new Set<Send>();
  #route: Route | null = null;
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
    return this.#route === null && !this.#lookingUp && this.keys.empty;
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
    if (this.#route === null) {
      this.#waiting.add(send);
      return this.#needRoute();
    }
    let lane: Lane;
    try {
      lane = this.#choose(this.#route, send);
    } catch (error) {
      return void this.#options.ledger.notStored(send, toOrdoError(error));
    }
    lane.enqueue(send);
  }

  /** A group has gone down or come back. Sends that wait for one that is down, and may go elsewhere, do. */
  reroute(): void {
    const route = this.#route;
    if (route === null) return;
    route.live = liveOf(route.lanes);
    if (route.live.some(({ down }) => down)) return;
    const movable = ({ key, queue, dedupKeys }: Send): boolean =>
      queue === null && dedupKeys.length === 0 && (key === null || route.topic.order !== "strict");
    const sends = route.lanes.flatMap((lane) => (lane.down ? [...lane.waiting].filter(movable) : []));
    for (const send of sends.toSorted((a, b) => a.serial - b.serial)) if (send.holder.withdraw(send)) this.route(send);
  }

  withdraw(send: Send): boolean {
    return this.#waiting.delete(send);
  }

  /** Every send that waits here can be withdrawn, so none is ever abandoned. */
  abandon(): void {}

  forgetRoute(): void {
    this.#route = null;
    this.#options.cluster.topics.forget(this.#name);
  }

  #needRoute(): void {
    if (this.#route === null && !this.#lookingUp) void this.#lookUp();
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
    const lanes = queuesOf(topic).map((queue) => laneFor(topic, queue));
    this.#route = { topic, lanes, live: liveOf(lanes) };
    for (const send of this.#waiting) if (this.withdraw(send)) this.route(send);
  }

  /** Throws if the send must be refused. */
  #choose({ topic, lanes, live }: Route, { key, queue, hold, dedupKeys }: Send): Lane {
    const strict = key !== null && topic.order === "strict";
    if (strict && (queue !== null || hold !== null)) {
      const what = queue === null ? "a delay or a transaction" : "a queueId";
      throw invalid(
        `topic ${topic.name} is strictly ordered, and ${what} would take a message out of its orderKey's order`,
      );
    }
    if (queue !== null) return this.#options.laneFor(topic, resolveQueue(topic, queue));
    const [dedupKey] = dedupKeys;
    if (key === null)
      return dedupKey === undefined
        ? nth(live, this.#turn++ % live.length)
        : meetingPlace(topic, lanes, dedupKey, dedupKeys);
    if (strict) return (key.lane ??= slotted(lanes, key.name));
    // It must meet its earlier copy.
    if (dedupKey !== undefined) return slotted(lanes, key.name);
    if (key.lane?.down === false) return key.lane;
    const home = slotted(lanes, key.name);
    return (key.lane = home.down ? slotted(live, key.name) : home);
  }
}

function liveOf(lanes: readonly Lane[]): readonly Lane[] {
  const live = lanes.filter(({ down }) => !down);
  return live.length > 0 ? live : lanes;
}

/** A broker group knows only the dedup keys that it has stored, so each must go to the group that it always goes to. */
function meetingPlace(topic: Topic, lanes: readonly Lane[], first: string, dedupKeys: readonly string[]): Lane {
  if (dedupKeys.length === 1 || topic.shards.length === 1) return slotted(lanes, first);
  throw invalid(
    `topic ${topic.name} lies on several broker groups, so a batch with dedup keys needs an orderKey or a queue`,
  );
}

function slotted(lanes: readonly Lane[], key: string): Lane {
  return nth(lanes, slotOfKey(key, lanes.length));
}

function nth(lanes: readonly Lane[], slot: number): Lane {
  const lane = lanes[slot];
  if (lane === undefined) throw new Error("a topic has no queues");
  return lane;
}
