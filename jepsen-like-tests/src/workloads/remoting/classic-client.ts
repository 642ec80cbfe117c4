/**
 * Stands for one process that runs RocketMQ's Java client: it polls routes, sends heartbeats, and has one connection to
 * each address. It can pause and crash. The workload's topics are all in one broker group.
 */
import { OrdoError } from "@ordomq/protocol";
import {
  type Command,
  type Connection,
  encodeBody,
  parseBody,
  RemotingError,
  type Request,
  REQUEST,
  RESPONSE,
} from "@ordomq/rocketmq";
import { z } from "zod";
import { sleep } from "../../util/waiting.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import type { Forwarder } from "./forwarder.js";
import { PERIOD_MS, TIMEOUT_MS } from "../classic-settings.js";

const routeSchema = z.object({
  queueDatas: z.array(z.object({ brokerName: z.string(), readQueueNums: z.int() })),
  brokerDatas: z.array(z.object({ brokerAddrs: z.record(z.string(), z.string()) })),
});

export interface MessageQueue {
  readonly topic: string;
  readonly brokerName: string;
  readonly queueId: number;
}

/** What a client says of itself in its heartbeats. */
export interface Role {
  readonly topics: readonly string[];
  readonly heartbeat: { readonly producerDataSet: readonly object[]; readonly consumerDataSet: readonly object[] };
  /** Takes a one-way request of the broker. */
  onRequest(request: Command): void;
}

interface Link {
  readonly id: number;
  readonly connection: Connection;
}

/** A rejection handler for a call that Java would only log. Any other error is a fault of the workload. */
export function failedCall(error: unknown): null {
  if (error instanceof RemotingError || (error instanceof OrdoError && error.code !== "INVALID_ARGUMENT")) return null;
  throw error;
}

export class ClassicClient {
  readonly id: string;
  readonly env: WorkloadEnv;
  readonly #forwarder: Forwarder;
  readonly #role: Role;
  readonly #links = new Map<string, Link>();
  readonly #queues = new Map<string, MessageQueue[]>();
  #brokerAddress: string | undefined;
  /** Whatever the client has waited for goes on only once this resolves. After a crash it never does. */
  #running: Promise<unknown> = Promise.resolve();
  #alive = true;

  constructor(env: WorkloadEnv, forwarder: Forwarder, role: Role) {
    this.id = `10.0.0.1@${env.nextValue()}`;
    this.env = env;
    this.#forwarder = forwarder;
    this.#role = role;
  }

  get nowMs(): number {
    return this.env.environment.clock.now();
  }

  /** The number of the latest connection to the broker group, which no other connection has. */
  get connection(): number {
    return this.#links.get(this.#brokerAddress ?? "")?.id ?? 0;
  }

  async start(): Promise<void> {
    await this.pollRoutes();
    await this.heartbeat();
    this.every(PERIOD_MS.routes, () => this.pollRoutes());
    this.every(PERIOD_MS.heartbeat, () => this.heartbeat());
  }

  /** There are none until the topic has had a route. */
  queuesOf(topic: string): readonly MessageQueue[] {
    return this.#queues.get(topic) ?? [];
  }

  /** A blocking call to the broker group. It rejects unless it succeeds, and its timeout ends the connection. */
  call(request: Request, timeoutMs: number = TIMEOUT_MS.usual): Promise<Command> {
    return this.#call(this.#brokerAddress, request, timeoutMs, true).then(successful);
  }

  /** Resolves with a reply of any code. The request is written before this returns. */
  callAsync(request: Request, timeoutMs: number): Promise<Command> {
    return this.#call(this.#brokerAddress, request, timeoutMs, false);
  }

  notify(request: Request): void {
    try {
      this.#connectionTo(this.#brokerAddress).notify(request);
    } catch (error) {
      failedCall(error);
    }
  }

  async heartbeat(): Promise<void> {
    const body = encodeBody({ clientID: this.id, ...this.#role.heartbeat });
    const call = this.call({ code: REQUEST.heartbeat, body });
    const { connection, nowMs: sentAtMs } = this;
    if ((await call.catch(failedCall)) === null || this.#role.heartbeat.consumerDataSet.length === 0) return;
    this.env.record({ type: "heartbeat", consumer: this.id, connection, tookMs: this.nowMs - sentAtMs });
  }

  async pollRoutes(): Promise<void> {
    for (const topic of this.#role.topics) {
      const request = { code: REQUEST.getRouteInfoByTopic, fields: { topic } };
      const call = this.#call(this.env.oneOf(this.env.nameServers), request, TIMEOUT_MS.usual, true);
      const reply = await call.then(successful).catch(failedCall);
      if (reply === null) continue;
      const json = Buffer.from(reply.body.toString().replaceAll(/([{,])(\d+):/g, '$1"$2":'));
      const { queueDatas, brokerDatas } = parseBody(routeSchema, json);
      this.#brokerAddress = brokerDatas[0]?.brokerAddrs["0"];
      const queues = queueDatas.flatMap(({ brokerName, readQueueNums }) =>
        Array.from({ length: readQueueNums }, (_, queueId) => ({ topic, brokerName, queueId })),
      );
      this.#queues.set(topic, queues);
    }
  }

  async sleep(ms: number): Promise<void> {
    await sleep(this.env.environment.clock, ms);
    await this.#running;
  }

  /** Runs work that lasts until the client ends. */
  background(work: Promise<unknown>): void {
    work.catch(this.env.errorHandler("a classic client"));
  }

  every(ms: number, action: () => Promise<unknown> | void): void {
    const loop = async (): Promise<void> => {
      for (await this.sleep(ms); this.#alive; await this.sleep(ms)) await action();
    };
    this.background(loop());
  }

  pause(ms: number): Promise<void> {
    const over = sleep(this.env.environment.clock, ms);
    if (this.#alive) this.#running = over.then(() => this.#alive || this.#running);
    return over;
  }

  disconnect(): void {
    for (const { connection } of this.#links.values()) connection.close();
  }

  kill(): void {
    this.#alive = false;
    this.#running = new Promise(() => {});
    this.disconnect();
  }

  async #call(address: string | undefined, request: Request, timeoutMs: number, blocks: boolean): Promise<Command> {
    let connection: Connection | undefined;
    try {
      connection = this.#connectionTo(address);
      return await connection.call(request, timeoutMs);
    } catch (error) {
      if (blocks) connection?.close();
      throw error;
    } finally {
      await this.#running;
    }
  }

  #connectionTo(address: string | undefined): Connection {
    if (address === undefined || !this.#alive) throw new OrdoError("UNAVAILABLE", "the route has no master");
    const open = this.#links.get(address)?.connection;
    if (open?.closed === false) return open;
    const connection = this.#forwarder.dial(address, (request) => {
      this.background(this.#running.then(() => this.#role.onRequest(request)));
      return Promise.resolve(null);
    });
    this.#links.set(address, { id: this.env.nextValue(), connection });
    return connection;
  }
}

export function successful(reply: Command): Command {
  if (reply.code !== RESPONSE.success) throw new RemotingError(reply.code, reply.remark);
  return reply;
}
