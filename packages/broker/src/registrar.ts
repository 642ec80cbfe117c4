import { NameServerDefinition, type Registration, type Topic } from "@ordomq/protocol";
import { Condition, type Timer } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import type { NodeContext } from "./node-context.js";

const REGISTER_EVERY_MS = 30_000;
const RETRY_MS = { first: 100, most: 1000 } as const;
const ANSWER_TIMEOUT_MS = 5000;
const UNREGISTER_TIMEOUT_MS = 500;

export interface RegisteredNode {
  readonly nameServers: readonly string[];
  describe(): Omit<Registration, "leaving">;
  onForeignTopics(topics: readonly Topic[]): void;
}

/** A registrar for each of the node's name servers, as that list changes. */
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
    this.register();
  }

  register(): void {
    if (!this.#running) return;
    const addresses = this.#node.nameServers;
    for (const [address, registrar] of this.#byAddress) {
      if (addresses.includes(address)) registrar.register();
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

/** Keeps one name server told of this node: at start, on every change, every 30 s, and when it comes back. */
class Registrar {
  readonly #context: NodeContext;
  readonly #address: string;
  readonly #node: RegisteredNode;
  readonly #changes: Condition;
  #heartbeat: Timer | null = null;
  #stream: Stream<Registration> | null = null;
  /** Runs while an answer or a redial is awaited. One registration is under way at a time. */
  #waiting: Timer | null = null;
  #retryMs: number = RETRY_MS.first;
  #stale = false;
  #leaving = false;
  #superseded = false;
  #reachable: boolean | null = null;

  constructor(context: NodeContext, address: string, node: RegisteredNode) {
    this.#context = context;
    this.#address = address;
    this.#node = node;
    this.#changes = new Condition(context.clock);
    this.register();
  }

  register(): void {
    this.#stale = this.#waiting !== null;
    if (this.#stale) return;
    const { network, clock } = this.#context;
    this.#stream ??= network.open(this.#address, NameServerDefinition.methods.register, {
      onMessage: ({ foreignTopics, superseded, heartbeatIntervalMs }): void => {
        this.#heartbeat?.cancel();
        if (!this.#leaving)
          this.#heartbeat = clock.after(Math.min(heartbeatIntervalMs || Infinity, REGISTER_EVERY_MS), () =>
            this.register(),
          );
        if (superseded && !this.#superseded) {
          const problem = "a later group has this brokerName, so clients are not sent here; stop this node";
          this.#context.log.error({ nameServer: this.#address }, problem);
        }
        this.#superseded = superseded;
        this.#onAnswer();
        this.#node.onForeignTopics(foreignTopics);
      },
      onClose: (error): void => this.#onLost(error?.message ?? "it hung up"),
    });
    this.#stream.send({ ...this.#node.describe(), leaving: this.#leaving });
    this.#waiting = clock.after(ANSWER_TIMEOUT_MS, () => this.#onLost("no answer in time"));
  }

  async stop(): Promise<void> {
    this.#heartbeat?.cancel();
    this.#leaving = true;
    if (this.#stream !== null) this.register();
    await this.#changes.until(() => this.#stream === null || this.#waiting === null, UNREGISTER_TIMEOUT_MS);
    this.#waiting?.cancel();
    this.#stream?.close();
  }

  #onAnswer(): void {
    if (this.#reachable !== true)
      this.#context.log.info({ nameServer: this.#address }, "registered with a name server");
    this.#reachable = true;
    this.#retryMs = RETRY_MS.first;
    this.#waiting?.cancel();
    this.#waiting = null;
    if (this.#stale) this.register();
    this.#changes.notifyAll();
  }

  #onLost(cause: string): void {
    const { clock, log } = this.#context;
    if (this.#reachable !== false)
      log.warn({ nameServer: this.#address, cause }, "cannot register with a name server; retrying");
    this.#reachable = false;
    this.#stream?.close();
    this.#stream = null;
    this.#waiting?.cancel();
    this.#waiting = clock.after(this.#retryMs, () => {
      this.#waiting = null;
      this.register();
    });
    this.#retryMs = Math.min(RETRY_MS.most, this.#retryMs * 2);
    this.#changes.notifyAll();
  }
}
