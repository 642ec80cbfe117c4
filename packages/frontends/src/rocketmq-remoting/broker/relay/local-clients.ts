import {
  asBuffer,
  OrdoError,
  type RemotingClientMatch,
  type RemotingClientSelector,
  type RemotingCommand,
  type RemotingProducer,
} from "@ordomq/protocol";
import type { Request } from "@ordomq/rocketmq";
import { ClientTable, type RemoteClient } from "../client-table.js";
import { type SentRequest, SentRequests } from "./sent-requests.js";

/** RocketMQ's tools wait 5 s for a broker. */
export const CLIENT_TIMEOUT_MS = 3500;
const MAX_LISTED = 10_000;

/** Lists, finds and calls the clients that are connected to this node. */
export class LocalClients {
  readonly table: ClientTable = new ClientTable();
  readonly requests: SentRequests = new SentRequests();

  producers(group: string): RemotingProducer[] {
    return [...this.table.all]
      .filter(({ producerGroups }) => producerGroups.has(group))
      .slice(0, MAX_LISTED)
      .map(({ clientId, connection, language, version }) => ({
        clientId,
        address: connection.peer,
        language: language.slice(0, 32),
        version: version | 0,
      }));
  }

  find(selector: RemotingClientSelector): RemotingClientMatch {
    const { client, request } = this.#select(selector) ?? {};
    // Whoever has read a request can send it on. Only a heartbeat tells its first sender from such a one.
    const certain = client?.clientId === selector.clientId && (request !== undefined || selector.correlationId === "");
    return { found: client !== undefined, certain, requestTopic: request?.topic ?? "" };
  }

  /** Resolves with undefined if the client is not connected. */
  async call(selector: RemotingClientSelector, command: RemotingCommand): Promise<RemotingCommand | undefined> {
    const selected = this.#select(selector);
    if (selected === null) return undefined;
    const { connection } = selected.client;
    if (connection.congested) throw new OrdoError("BUFFER_FULL", `${connection.peer} does not read what it is sent`);
    const { code, remark, fields, body } = await connection.call(toRequest(command), CLIENT_TIMEOUT_MS);
    selected.request?.onReplied?.();
    return { code: code | 0, remark, fields: [...fields].map(([name, value]) => ({ name, value })), body };
  }

  /** Of a client's connections, the latest is the least likely to be dead. */
  #select(selector: RemotingClientSelector): { client: RemoteClient; request?: SentRequest } | null {
    const { clientId, consumerGroup, correlationId } = selector;
    if (clientId === "") return null;
    const sent = correlationId === "" ? null : this.requests.get(clientId, correlationId);
    if (sent !== null) return sent;
    const client = [...this.table.all].findLast(
      (each) => each.clientId === clientId && (consumerGroup === "" || each.consumerGroups.has(consumerGroup)),
    );
    return client === undefined ? null : { client };
  }
}

export function toRequest({ code, remark, fields, body }: RemotingCommand): Request {
  return {
    code,
    remark,
    fields: Object.fromEntries(fields.map(({ name, value }) => [name, value])),
    body: asBuffer(body),
  };
}
