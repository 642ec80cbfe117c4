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

/** Registers this node with one name server: at start, on every change, every 30 s, and after a reconnect. */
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
  #registerAgain = false;
  #leaving = false;
  #superseded = false;
  #reachable: boolean | null = null;

  constructor(context: NodeContext, address: string, node: RegisteredNode) {
    this.#context = context;
    this.#address = address;
    this.#node = node;
    this.#answered = new Condition(context.clock);
    this.register();
  }

  register(): void {
    this.#registerAgain = this.#timeout !== null;
    if (this.#registerAgain) return;
    const { network, clock } = this.#context;
    this.#stream ??= network.open(this.#address, NameServerDefinition.methods.register, {
      onMessage: ({ foreignTopics, superseded, heartbeatIntervalMs }): void => {
        this.#heartbeat?.cancel();
        if (!this.#leaving)
          this.#heartbeat = clock.after(Math.min(heartbeatIntervalMs || Infinity, REGISTER_EVERY_MS), () =>
            this.register(),
          );
        if (superseded && !this.#superseded) {
          const problem = "a newer broker group has this brokerName, so clients are not sent here; stop this node";
          this.#context.log.error({ nameServer: this.#address }, problem);
        }
        this.#superseded = superseded;
        this.#onAnswer();
        this.#node.onForeignTopics(foreignTopics);
      },
      onClose: (error): void => this.#onDisconnected(error?.message ?? "it closed the connection"),
    });
    this.#stream.send({ ...this.#node.describe(), leaving: this.#leaving });
    this.#timeout = clock.after(ANSWER_TIMEOUT_MS, () => this.#onDisconnected("no answer in time"));
  }

  async stop(): Promise<void> {
    this.#heartbeat?.cancel();
    this.#leaving = true;
    if (this.#stream !== null) this.register();
    await this.#answered.until(() => this.#stream === null || this.#timeout === null, UNREGISTER_TIMEOUT_MS);
    this.#timeout?.cancel();
    this.#stream?.close();
  }

  #onAnswer(): void {
    if (this.#reachable !== true)
      this.#context.log.info({ nameServer: this.#address }, "registered with a name server");
    this.#reachable = true;
    this.#retryMs = RETRY_MS.first;
    this.#timeout?.cancel();
    this.#timeout = null;
    if (this.#registerAgain) this.register();
    this.#answered.notifyAll();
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
      this.register();
    });
    this.#retryMs = Math.min(RETRY_MS.most, this.#retryMs * 2);
    this.#answered.notifyAll();
  }
}
