import { NameServerDefinition, type Registration, type RegistrationReply, type Topic } from "@ordomq/protocol";
import { Condition, type Timer } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import type { NodeContext } from "./node-context.js";
import {
  allRoutes,
  type AppliedRoutes,
  changedRoutes,
  cursorOf,
  type Routes,
  type RoutesCursor,
} from "./registered-routes.js";

const REGISTER_EVERY_MS = 30_000;
const RETRY_MS = { first: 100, most: 1000 } as const;
const ANSWER_TIMEOUT_MS = 5000;
const UNREGISTER_TIMEOUT_MS = 500;

/** A full registration lists every topic and subscription, and an increment only those that have changed. */
type RegistrationKind = "full" | "increment";

export interface RegisteredNode {
  readonly nameServers: readonly string[];
  readonly applied: AppliedRoutes;
  describe(): Omit<Registration, "leaving" | keyof Routes>;
  onForeignTopics(topics: readonly Topic[]): void;
}

/** Registers this node with each of its name servers, and follows changes to that list. */
export class Registrars {
  readonly #context: NodeContext;
  readonly #node: RegisteredNode;
  readonly #byAddress = new Map<string, Registrar>();
  #running = false;

  constructor(context: NodeContext, node: RegisteredNode) {
    this.#context = context;
    this.#node = node;
  }

  start(): void {
    this.#running = true;
    this.register("full");
  }

  register(kind: RegistrationKind): void {
    if (!this.#running) return;
    const addresses = this.#node.nameServers;
    for (const [address, registrar] of this.#byAddress) {
      if (addresses.includes(address)) registrar.register(kind);
      else if (this.#byAddress.delete(address)) void registrar.stop();
    }
    for (const address of addresses.filter((each) => !this.#byAddress.has(each))) {
      this.#byAddress.set(address, new Registrar(this.#context, address, this.#node));
    }
  }

  async stop(): Promise<void> {
    this.#running = false;
    await Promise.all([...this.#byAddress.values()].map((registrar) => registrar.stop()));
    this.#byAddress.clear();
  }
}

/**
 * Registers this node with one name server: in full at start, every 30 s, after a reconnect and when its role or its
 * members change, and by an increment when the routes change.
 */
class Registrar {
  readonly #context: NodeContext;
  readonly #address: string;
  readonly #node: RegisteredNode;
  readonly #answered: Condition;
  #heartbeat: Timer | null = null;
  #stream: Stream<Registration> | null = null;
  /** Set while an answer or a reconnect is awaited. Only one registration is in flight at a time. */
  #timeout: Timer | null = null;
  #retryMs: number = RETRY_MS.first;
  /** What the last registration described, or null if the next one must be full. */
  #cursor: RoutesCursor | null = null;
  #sentKind: RegistrationKind = "full";
  #registerAgain = false;
  #leaving = false;
  #superseded = false;
  #reachable: boolean | null = null;

  constructor(context: NodeContext, address: string, node: RegisteredNode) {
    this.#context = context;
    this.#address = address;
    this.#node = node;
    this.#answered = new Condition(context.clock);
    this.register("full");
  }

  register(kind: RegistrationKind): void {
    if (kind === "full") this.#cursor = null;
    this.#registerAgain = this.#timeout !== null;
    if (this.#registerAgain) return;
    const { network, clock } = this.#context;
    this.#stream ??= network.open(this.#address, NameServerDefinition.methods.register, {
      onMessage: (reply): void => this.#onReply(reply),
      onClose: (error): void => this.#onDisconnected(error?.message ?? "it closed the connection"),
    });
    const { applied } = this.#node;
    const routes = (this.#cursor && changedRoutes(applied, this.#cursor)) ?? allRoutes(applied);
    this.#cursor = cursorOf(applied);
    this.#sentKind = routes.increment === undefined ? "full" : "increment";
    this.#stream.send({ ...this.#node.describe(), ...routes, leaving: this.#leaving });
    this.#timeout = clock.after(ANSWER_TIMEOUT_MS, () => this.#onDisconnected("no answer in time"));
  }

  async stop(): Promise<void> {
    this.#heartbeat?.cancel();
    this.#leaving = true;
    if (this.#stream !== null) this.register("increment");
    await this.#answered.until(() => this.#stream === null || this.#timeout === null, UNREGISTER_TIMEOUT_MS);
    this.#timeout?.cancel();
    this.#stream?.close();
  }

  #onReply({ foreignTopics, superseded, heartbeatIntervalMs, takesIncrements }: RegistrationReply): void {
    const { clock, log } = this.#context;
    // Increments do not put off the next full registration, because only its reply brings the foreign topics.
    if (this.#sentKind === "full" && !this.#leaving) {
      this.#heartbeat?.cancel();
      const afterMs = Math.min(heartbeatIntervalMs || Infinity, REGISTER_EVERY_MS);
      this.#heartbeat = clock.after(afterMs, () => this.register("full"));
    }
    if (!takesIncrements) {
      this.#cursor = null;
      this.#registerAgain ||= this.#sentKind === "increment";
    }
    if (superseded && !this.#superseded) {
      const problem = "a newer broker group has this brokerName, so clients are not sent here; stop this node";
      log.error({ nameServer: this.#address }, problem);
    }
    this.#superseded = superseded;
    if (this.#reachable !== true) log.info({ nameServer: this.#address }, "registered with a name server");
    this.#reachable = true;
    this.#retryMs = RETRY_MS.first;
    this.#timeout?.cancel();
    this.#timeout = null;
    if (this.#registerAgain) this.register("increment");
    this.#answered.notifyAll();
    this.#node.onForeignTopics(foreignTopics);
  }

  #onDisconnected(cause: string): void {
    const { clock, log } = this.#context;
    if (this.#reachable !== false)
      log.warn({ nameServer: this.#address, cause }, "cannot register with a name server; retrying");
    this.#reachable = false;
    this.#stream?.close();
    this.#stream = null;
    this.#timeout?.cancel();
    this.#timeout = clock.after(this.#retryMs, () => {
      this.#timeout = null;
      this.register("full");
    });
    this.#retryMs = Math.min(RETRY_MS.most, this.#retryMs * 2);
    this.#answered.notifyAll();
  }
}
