import type { Principal } from "@ordomq/auth";
import { type Command, type Connection, FLAG, type Reply, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { Condition, sleep } from "@ordomq/runtime";
import type { Service } from "../handler.js";
import { RemotingServer } from "../remoting-server.js";
import type { RemotingParts } from "./context.js";

/** A client sends a heartbeat to id 0 every 30 s. One that has been silent for longer uses another node. */
const SILENT_MS = 35_000;
/** The time that a load balancer gets to stop sending new connections here. */
const BALANCER_MS = 3000;
const POLL_MS = 100;
/** A client has given up on a call that takes longer. */
const FINISH_MS = 3000;
/** A reset may discard replies that are still on their way. */
const DELIVERY_MS = 50;
/** From 5.3.2 on, the Java client answers "go away" by repeating its call over a new connection. */
const GO_AWAY_VERSION = 476;
/** A pull may wait for many seconds, and its client repeats it after a reset. */
const LONG_POLLS: ReadonlySet<number> = new Set([REQUEST.pullMessage, REQUEST.litePullMessage]);

type Parts = Pick<RemotingParts, "config" | "clock" | "log">;

interface StoppingNode {
  /** Gives up leadership, if the node has it. Resolves with false if no other node can take its place. */
  stepDown(): Promise<boolean>;
}

/** A broker's remoting server. Before a planned stop, it lets its clients move to other nodes. */
export class DrainingServer extends RemotingServer {
  readonly #parts: Parts;
  readonly #lastRequestAtMs = new Map<Connection, number>();
  readonly #callEnded: Condition;
  #calls = 0;
  /** Set once no further call is begun. It resolves when those under way have ended. */
  #finished: Promise<unknown> | null = null;

  constructor(parts: Parts, services: readonly Service[]) {
    super(parts.log, services);
    this.#parts = parts;
    this.#callEnded = new Condition(parts.clock);
  }

  get hasClients(): boolean {
    const sinceMs = this.#parts.clock.now() - SILENT_MS;
    return [...this.#lastRequestAtMs.values()].some((atMs) => atMs > sinceMs);
  }

  override async serve(
    request: Command,
    connection: Connection,
    authenticate: (request: Command) => Principal,
  ): Promise<Reply | null> {
    // Nobody would learn that a one-way request has been left out.
    if (this.#finished !== null && (request.flag & FLAG.oneWay) === 0) return this.#turnAway(request);
    if (!this.#lastRequestAtMs.has(connection)) connection.onClose(() => this.#lastRequestAtMs.delete(connection));
    this.#lastRequestAtMs.set(connection, this.#parts.clock.now());
    const weight = this.#finished !== null || LONG_POLLS.has(request.code) ? 0 : 1;
    this.#calls += weight;
    const reply = await super.serve(request, connection, authenticate);
    this.#calls -= weight;
    if (this.#finished !== null) this.#callEnded.notifyAll();
    return reply;
  }

  /**
   * Forwards calls until the clients have had time to poll their routes or, behind a stable address, until the load
   * balancer has noticed. `signal` ends that wait. Then it finishes the calls under way, and resets the connections.
   */
  async drain(node: StoppingNode, signal?: AbortSignal): Promise<void> {
    const { config, clock, log } = this.#parts;
    const waitMs = Math.min(config.drainMs, config.stableAddress === null ? Infinity : BALANCER_MS);
    const untilMs = clock.now() + waitMs;
    log.info({ waitMs }, "waiting for RocketMQ's classic clients to move to other nodes; another signal ends the wait");
    this.announceDrain();
    const waits = (): boolean => this.hasClients && signal?.aborted !== true && clock.now() < untilMs;
    // The node still votes, so it may be elected again meanwhile.
    while ((await node.stepDown()) && waits()) await sleep(clock, POLL_MS);
    this.#finished = this.#callEnded.until(() => this.#calls === 0, FINISH_MS);
    await this.#finished;
    await sleep(clock, DELIVERY_MS);
    this.close();
  }

  /** Other clients get no reply, and the reset then fails their call. An error code would not make them reconnect. */
  async #turnAway({ language, version }: Command): Promise<Reply | null> {
    if (language !== "JAVA" || version < GO_AWAY_VERSION) return null;
    await this.#finished;
    return { code: RESPONSE.goAway, remark: "this node is stopping" };
  }
}
