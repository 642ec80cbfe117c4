import { OrdoError, type Topic, toOrdoError } from "@ordomq/protocol";
import type { Cluster } from "../cluster/cluster.js";
import { retryDelayMs } from "../cluster/pacing.js";
import type { Lane } from "./lane.js";
import type { Ledger } from "./ledger.js";
import { KeyTable, type OrderKey } from "./order-key.js";
import { type LaneFinder, Route } from "./route.js";
import type { Holder, Send } from "./send.js";

/**
 * A route look-up times out this soon and then starts again, so that sends that reach their deadline can report its
 * error.
 */
const LOOKUP_MS = 5000;
/** The least wait before asking a broker group that has rejected the route for a new one. */
const ASK_AGAIN_MS = 50;
/**
 * How often the name servers are asked while sends go on, and how long a broker group that refuses sends is avoided.
 */
const REVIEW_EVERY_MS = 10_000;

export interface RouterOptions {
  readonly cluster: Cluster;
  readonly ledger: Ledger;
  readonly strictOnly: boolean;
  /** The sends are those of others. A failure then blocks no key, and no topic is created on demand. */
  readonly relays: boolean;
  readonly deadlineMs: number;
  readonly laneFor: LaneFinder;
}

/**
 * Routes one producer's sends to one topic. It looks the topic's queue map up and keeps it fresh, buffers sends in call
 * order while it has none, and passes each send to the `QueueSender` of its queue.
 */
export class TopicRouter implements Holder {
  readonly keys: KeyTable;
  problem: string;
  readonly #name: string;
  readonly #options: RouterOptions;
  /** The sends that wait for a route, in call order. It is empty while there is one. */
  #waiting = new Set<Send>();
  #route: Route | null = null;
  /** The broker group that rejected the last route. The next route is fetched from it. */
  #objector: string | null = null;
  readonly #objected = { sinceMs: 0, lastAtMs: -Infinity };
  /** The broker groups that have refused sends since the last periodic refresh. */
  readonly #refusing = new Set<string>();
  #reviewAtMs = 0;
  #refreshing = false;
  #lookingUp = false;

  constructor(name: string, options: RouterOptions) {
    this.keys = new KeyTable(name, !options.relays);
    this.problem = `the route of topic ${name} is still being looked up`;
    this.#name = name;
    this.#options = options;
  }

  /** True when forgetting this router would lose nothing. */
  get idle(): boolean {
    const sending = this.#lookingUp || this.#refreshing || this.#route?.lanes.some(({ idle }) => !idle) === true;
    return !sending && this.keys.empty;
  }

  /**
   * Returns the key for a new send, or throws if the key is blocked. The route is looked up even then, since the block
   * is cleared if the topic turns out not to be strict.
   */
  admit(orderKey: string, dedupKeys?: readonly string[]): OrderKey {
    this.needRoute();
    return this.keys.admit(orderKey, dedupKeys);
  }

  needRoute(): void {
    if (this.#route === null && !this.#lookingUp) void this.#lookUp();
  }

  route(send: Send): void {
    if (this.#route === null) {
      this.#waiting.add(send);
      return this.needRoute();
    }
    if (this.#options.cluster.clock.now() >= this.#reviewAtMs) this.#review();
    let lane: Lane;
    try {
      lane = this.#route.choose(send);
    } catch (error) {
      return void this.#options.ledger.notStored(send, toOrdoError(error));
    }
    lane.enqueue(send);
  }

  /**
   * Call when a broker group has gone down or come back. Moves the sends that wait for one that is down, if they may go
   * to any queue.
   */
  reroute(): void {
    const route = this.#route;
    if (route === null) return;
    route.avoid([...this.#refusing, ...this.#options.cluster.topics.avoided(this.#name)]);
    if (route.lanes.every(({ down }) => down)) return;
    const sends = route.lanes.flatMap((lane) =>
      lane.down ? [...lane.waiting].filter((send) => route.isMovable(send)) : [],
    );
    for (const send of sends.toSorted(bySerial)) if (send.holder.withdraw(send)) this.route(send);
  }

  /**
   * Takes back the sends that a queue has refused. The sender has no other send left, so their keys are free to move to
   * another queue.
   */
  takeBack(lane: Lane, sends: readonly Send[], refusal: OrdoError): void {
    const route = this.#route;
    this.#hold(lane, sends);
    if (
      route?.topic.layoutId === lane.name.layoutId &&
      (refusal.code === "NOT_WRITABLE" || refusal.code === "DISK_FULL")
    ) {
      this.#refusing.add(lane.brokerName);
      this.reroute();
      const stuck = sends.filter((send) => !route.isMovable(send) || !route.hasWantedLane);
      for (const send of stuck) if (this.withdraw(send)) this.#options.ledger.notStored(send, refusal);
    } else if (route === null || route.topic.layoutId === lane.name.layoutId) {
      this.#route = null;
      this.#objector = lane.brokerName;
      this.problem = refusal.message;
      return this.needRoute();
    }
    this.#release();
  }

  onStaleLayout({ name, brokerName }: Lane): void {
    if (this.#route?.topic.layoutId !== name.layoutId) return;
    const { topics, directory, clock } = this.#options.cluster;
    void this.#refresh(() => topics.findAt(directory.group(brokerName), this.#name, clock.now() + LOOKUP_MS));
  }

  withdraw(send: Send): boolean {
    return this.#waiting.delete(send);
  }

  /** Every send that waits here can be withdrawn, so none ever needs a fence. */
  abandon(): void {}

  #hold(lane: Lane, sends: readonly Send[]): void {
    for (const send of sends) {
      send.holder = this;
      if (send.key?.lane === lane) send.key.lane = null;
    }
    if (sends.length > 0) this.#waiting = new Set([...sends, ...this.#waiting].toSorted(bySerial));
  }

  #release(): void {
    for (const send of this.#waiting) if (this.withdraw(send)) this.route(send);
  }

  #review(): void {
    const { topics, clock } = this.#options.cluster;
    this.#reviewAtMs = clock.now() + REVIEW_EVERY_MS;
    this.#refusing.clear();
    this.#route?.avoid(topics.avoided(this.#name));
    void this.#refresh(() => topics.refresh(this.#name));
  }

  /** Fetches the topic again. The current route stays in use meanwhile, and if the fetch fails. */
  async #refresh(ask: () => Promise<Topic | null | undefined>): Promise<void> {
    if (this.#refreshing) return;
    this.#refreshing = true;
    const topic = await ask().catch(() => null);
    const route = this.#route;
    this.#refreshing = false;
    if (!topic || route === null) return;
    if (topic.revision <= route.topic.revision || topic.layoutId === route.topic.layoutId) return this.reroute();
    this.#route = null;
    for (const lane of route.lanes) this.#hold(lane, lane.recall());
    this.needRoute();
  }

  async #lookUp(): Promise<void> {
    const { cluster, ledger, relays, deadlineMs } = this.#options;
    const wanted = (): boolean => {
      if (relays) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${this.#name} does not exist`);
      return this.#waiting.size > 0;
    };
    this.#lookingUp = true;
    for (let attempt = 1; attempt === 1 || this.#waiting.size > 0; attempt++) {
      try {
        const deadlineAtMs = cluster.clock.now() + Math.min(LOOKUP_MS, deadlineMs / 2) * attempt;
        const topic = await this.#find(deadlineAtMs, wanted);
        if (topic?.order === "strict" && !this.keys.strict) await this.#becomeStrict();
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

  async #find(deadlineAtMs: number, wanted: () => boolean): Promise<Topic | null> {
    const { topics, directory, lifetime, clock } = this.#options.cluster;
    const objector = this.#objector;
    if (objector === null) {
      const known = topics.known(this.#name);
      if (known === undefined) this.#reviewAtMs = clock.now() + REVIEW_EVERY_MS;
      return known ?? topics.find(this.#name, deadlineAtMs, wanted);
    }
    this.#objector = null;
    if (clock.now() > this.#objected.lastAtMs + LOOKUP_MS) this.#objected.sinceMs = clock.now();
    this.#objected.lastAtMs = clock.now();
    // Each round of refusals writes a fence to the log, so retries back off while broker groups keep disagreeing.
    for (let delayMs = retryDelayMs(clock.now() - this.#objected.sinceMs); ; delayMs = 0) {
      await lifetime.pause(Math.max(ASK_AGAIN_MS, delayMs));
      const topic = await topics.findAt(directory.group(objector), this.#name, clock.now() + LOOKUP_MS, wanted);
      if (topic?.paused !== true || this.#waiting.size === 0) return topic;
    }
  }

  /**
   * While the topic was normal, one key's sends may have gone to several queues. Each of them must come back here or be
   * reported before the key's next send goes out.
   */
  async #becomeStrict(): Promise<void> {
    const { ledger, deadlineMs } = this.#options;
    this.keys.setStrict(true);
    const away = this.keys.undecided().filter((send) => send.holder !== this);
    await ledger.changes.until(() => away.every((send) => send.holder === this || ledger.isReported(send)), deadlineMs);
  }

  #adopt(topic: Topic): void {
    const { strictOnly, laneFor, cluster } = this.#options;
    if (strictOnly && topic.order !== "strict") {
      cluster.topics.forget(topic.name);
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic.name} is not strictly ordered, and this producer requires that`,
      );
    }
    this.keys.setStrict(topic.order === "strict");
    this.#route = new Route(topic, laneFor, Math.floor(cluster.random.fraction() * 2 ** 20));
    this.reroute();
    this.#release();
  }
}

function bySerial(a: Send, b: Send): number {
  return a.serial - b.serial;
}
