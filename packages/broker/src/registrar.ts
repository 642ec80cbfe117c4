import {
  Changes,
  every,
  NameServerDefinition,
  type Registration,
  type Stream,
  type Timer,
  type Topic,
} from "@ordomq/protocol";
import type { Context } from "./context.js";

const REGISTER_EVERY_MS = 30_000;
const RETRY_MS = { first: 100, most: 1000 } as const;
const ANSWER_TIMEOUT_MS = 5000;
const GOODBYE_TIMEOUT_MS = 500;

export interface RegisteredNode {
  describe(): Omit<Registration, "leaving">;
  onForeignTopics(topics: readonly Topic[]): void;
}

/** Keeps one name server told of this node: at start, on every change, every 30 s, and when it comes back. */
export class Registrar {
  readonly #context: Context;
  readonly #address: string;
  readonly #node: RegisteredNode;
  readonly #changes: Changes;
  readonly #heartbeat: Timer;
  #stream: Stream<Registration> | null = null;
  /** Runs while an answer or a redial is awaited. One registration is under way at a time. */
  #waiting: Timer | null = null;
  #retryMs: number = RETRY_MS.first;
  #stale = false;
  #leaving = false;
  #reachable: boolean | null = null;

  constructor(context: Context, address: string, node: RegisteredNode) {
    this.#context = context;
    this.#address = address;
    this.#node = node;
    this.#changes = new Changes(context.clock);
    this.#heartbeat = every(context.clock, REGISTER_EVERY_MS, () => this.register());
    this.register();
  }

  register(): void {
    this.#stale = this.#waiting !== null;
    if (this.#stale) return;
    const { network, clock } = this.#context;
    this.#stream ??= network.open(this.#address, NameServerDefinition.methods.register, {
      onMessage: ({ foreignTopics }): void => {
        this.#onAnswer();
        this.#node.onForeignTopics(foreignTopics);
      },
      onClose: (error): void => this.#onLost(error?.message ?? "it hung up"),
    });
    this.#stream.send({ ...this.#node.describe(), leaving: this.#leaving });
    this.#waiting = clock.after(ANSWER_TIMEOUT_MS, () => this.#onLost("no answer in time"));
  }

  async stop(): Promise<void> {
    this.#heartbeat.cancel();
    this.#leaving = true;
    if (this.#stream !== null) this.register();
    await this.#changes.until(() => this.#stream === null || this.#waiting === null, GOODBYE_TIMEOUT_MS);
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
    this.#changes.announce();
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
    this.#changes.announce();
  }
}
