/** Calls the name servers and the masters of a RocketMQ cluster, and holds each call through a failover there. */
import { invalid, messageOf, OrdoError, toOrdoError } from "@ordomq/protocol";
import {
  type Command,
  type Connection,
  type Fields,
  mapOf,
  parseLenientBody,
  REQUEST,
  RESPONSE,
  sign,
} from "@ordomq/rocketmq";
import { retryDelayMs } from "@ordomq/routing";
import { type Clock, sleep } from "@ordomq/runtime";
import { z } from "zod";

const CALL_TIMEOUT_MS = 15_000;
/** A name server lists a dead master for up to two minutes, if the master's machine has vanished. */
const FAILOVER_TIMEOUT_MS = 300_000;
const MASTER_ID = "0";

const clusterSchema = z.object({
  brokerAddrTable: mapOf(z.object({ cluster: z.string(), brokerAddrs: mapOf(z.string()) })),
});

export type Dialer = (address: string) => Promise<Connection>;

export interface SourceOptions {
  readonly nameServers: readonly string[];
  /** It is needed only if the name servers know several clusters. */
  readonly cluster?: string | undefined;
  readonly credentials?: { readonly accessKey: string; readonly secretKey: string } | undefined;
  readonly dial: Dialer;
}

/** It rejects unless the reply has code 0 or one of `expected`. There is one such function for each connection. */
export type Call = (code: number, fields?: Fields, expected?: readonly number[]) => Promise<Command>;

export class SourceCluster {
  readonly #clock: Clock;
  readonly #options: SourceOptions;
  readonly #onRetry: (problem: string) => void;
  readonly #links = new Map<string, Promise<{ connection: Connection; call: Call }>>();
  #masters = new Map<string, string | undefined>();
  #refreshing: Promise<void> | null = null;
  #closed = false;
  /** The names of all the clusters that the name servers know. */
  clusters: readonly string[] = [];

  constructor(clock: Clock, options: SourceOptions, onRetry: (problem: string) => void) {
    this.#clock = clock;
    this.#options = options;
    this.#onRetry = onRetry;
  }

  /** A broker group that has been seen once stays in the list, so that one that is down is not taken for gone. */
  get brokerNames(): string[] {
    return [...this.#masters.keys()].toSorted();
  }

  expectBrokerGroup(name: string): void {
    if (!this.#masters.has(name)) this.#masters.set(name, undefined);
  }

  /** Asks the name servers which broker groups there are, and where their masters are. */
  refresh(): Promise<void> {
    return (this.#refreshing ??= this.#readMasters().finally(() => (this.#refreshing = null)));
  }

  /** Runs `attempt` on the broker group's master, and again after each transient error. */
  onMaster<T>(brokerName: string, attempt: (call: Call) => Promise<T>): Promise<T> {
    return this.#retry(async (isRetry) => {
      if (isRetry) await this.refresh();
      const address = this.#masters.get(brokerName);
      if (address === undefined) throw new OrdoError("UNAVAILABLE", `broker group ${brokerName} has no master`);
      return attempt(await this.#callTo(address));
    });
  }

  onNameServer<T>(attempt: (call: Call) => Promise<T>): Promise<T> {
    return this.#retry(() => this.#askNameServers(attempt));
  }

  close(): void {
    this.#closed = true;
    for (const link of this.#links.values())
      link.then(
        ({ connection }) => connection.close(),
        () => {},
      );
  }

  async #retry<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
    const startedAtMs = this.#clock.now();
    for (let isRetry = false; ; isRetry = true) {
      try {
        return await attempt(isRetry);
      } catch (error) {
        const waitedMs = this.#clock.now() - startedAtMs;
        if (!isRetryable(error)) throw error;
        if (waitedMs > FAILOVER_TIMEOUT_MS)
          throw new OrdoError("DEADLINE_EXCEEDED", `RocketMQ has not recovered in 5 minutes: ${messageOf(error)}`);
        if (isRetry) this.#onRetry(messageOf(error));
        await sleep(this.#clock, retryDelayMs(4 * waitedMs));
      }
    }
  }

  async #askNameServers<T>(attempt: (call: Call) => Promise<T>): Promise<T> {
    let failure: unknown = invalid("no name server of RocketMQ is given");
    for (const address of this.#options.nameServers) {
      try {
        return await attempt(await this.#callTo(address));
      } catch (error) {
        if (!isRetryable(error)) throw error;
        failure = error;
      }
    }
    throw failure;
  }

  #readMasters(): Promise<void> {
    const wanted = this.#options.cluster;
    return this.#askNameServers(async (call) => {
      const table = parseLenientBody(clusterSchema, (await call(REQUEST.getBrokerClusterInfo)).body).brokerAddrTable;
      this.clusters = [...new Set([...table.values()].map(({ cluster }) => cluster))].toSorted();
      if (wanted === undefined && this.clusters.length > 1)
        throw invalid(`give --source-cluster, which is one of: ${this.clusters.join(", ")}`);
      const listed = [...table].filter(([, { cluster }]) => cluster === (wanted ?? cluster));
      if (listed.length === 0)
        throw new OrdoError("UNAVAILABLE", `RocketMQ's name server lists no broker of ${wanted ?? "any cluster"}`);
      for (const [name, { brokerAddrs }] of listed) this.#masters.set(name, brokerAddrs.get(MASTER_ID));
    });
  }

  async #callTo(address: string): Promise<Call> {
    if (this.#closed) throw new OrdoError("CLOSED", "the migration has been stopped");
    let link = this.#links.get(address);
    if (link === undefined) {
      const forget = (): void => void this.#links.delete(address);
      link = this.#options.dial(address).then((connection) => {
        connection.onClose(forget);
        return { connection, call: this.#callOver(connection, address) };
      });
      link.catch(forget);
      this.#links.set(address, link);
    }
    return (await link).call;
  }

  #callOver(connection: Connection, address: string): Call {
    const { credentials } = this.#options;
    return async (code, fields = {}, expected = []) => {
      const request = { code, fields };
      const signed = credentials === undefined ? request : sign(request, credentials.accessKey, credentials.secretKey);
      const reply = await connection.call(signed, CALL_TIMEOUT_MS).catch((error: unknown) => {
        connection.close();
        throw error;
      });
      const failure = `RocketMQ at ${address} answered request ${code} with code ${reply.code}: ${reply.remark.slice(0, 300)}`;
      // RocketMQ 4 reports a failed access check as a system error.
      if (reply.code === RESPONSE.noPermission || reply.remark.includes("AclException"))
        throw new OrdoError("PERMISSION_DENIED", failure);
      if (reply.code === RESPONSE.success || expected.includes(reply.code)) return reply;
      const passing: number[] = [RESPONSE.systemError, RESPONSE.systemBusy, RESPONSE.serviceNotAvailable];
      throw new OrdoError(passing.includes(reply.code) ? "UNAVAILABLE" : "INVALID_ARGUMENT", failure);
    };
  }
}

function isRetryable(error: unknown): boolean {
  return ["UNAVAILABLE", "DEADLINE_EXCEEDED"].includes(toOrdoError(error).code);
}
