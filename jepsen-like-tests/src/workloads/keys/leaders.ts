import { type Admin, OrdoError } from "@ordomq/client";
import { PROTOCOL_VERSION, type RequestHeader } from "@ordomq/protocol";
import type { Environment, Method } from "@ordomq/transport";
import type { WorkloadEnv } from "../features/workload-env.js";

const CALL_MS = 2000;

/** Makes the calls that the SDK does not offer, directly on the leader of a broker group. */
export class Leaders {
  readonly #env: WorkloadEnv;
  readonly #environment: Environment;
  readonly #admin: Admin;
  readonly #addresses = new Map<string, string>();
  #searching: Promise<void> | null = null;

  constructor(env: WorkloadEnv, environment: Environment, admin: Admin) {
    this.#env = env;
    this.#environment = environment;
    this.#admin = admin;
  }

  /** Makes one attempt. Resolves with null if no leader answered it, or if the leader does not have the topic. */
  async call<Request, Reply>(
    brokerName: string,
    method: Method<Request, Reply>,
    requestWith: (header: RequestHeader) => Request,
  ): Promise<Reply | null> {
    if (!this.#addresses.has(brokerName)) await (this.#searching ??= this.#search());
    const address = this.#addresses.get(brokerName);
    if (address === undefined) return null;
    const request = requestWith({ protocolVersion: PROTOCOL_VERSION, brokerName });
    return this.#environment.network.call(address, method, request, CALL_MS).catch((error: unknown) => {
      if (!(error instanceof OrdoError && error.code === "TOPIC_NOT_FOUND")) this.#addresses.delete(brokerName);
      return this.#env.errorHandler(`the call ${method.name}`, "NOT_LEADER", "UNAVAILABLE", "TOPIC_NOT_FOUND")(error);
    });
  }

  async #search(): Promise<void> {
    const nodes = await this.#admin.clusterList().catch(() => []);
    const leaders = nodes.filter(({ role }) => role === "leader").toSorted((a, b) => (a.term ?? 0) - (b.term ?? 0));
    for (const { brokerName, address } of leaders) this.#addresses.set(brokerName, address);
    this.#searching = null;
  }
}
