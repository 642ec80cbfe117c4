import type { BrokerConfig, ClusterApi, LocalBrokerApi } from "@ordomq/broker";
import {
  PROTOCOL_VERSION,
  quoted,
  RelayDefinition,
  type RemotingClientMatch,
  type RemotingClientSelector,
  type RemotingCommand,
  type RemotingProducer,
} from "@ordomq/protocol";
import { NO_BODY, RemotingError, type Request, RESPONSE } from "@ordomq/rocketmq";
import type { Network, Router } from "@ordomq/transport";
import { LRUCache } from "lru-cache";
import { CLIENT_TIMEOUT_MS, LocalClients, toRequest } from "./local-clients.js";

const { methods } = RelayDefinition;

/** A node that takes longer counts as having no clients, as does one that is down or lacks the service. */
const NODE_TIMEOUT_MS = 750;
const REMEMBERED_CLIENTS = 4096;

/** A client, and the node that it is connected to. */
export interface FoundClient extends RemotingClientMatch {
  readonly selector: RemotingClientSelector;
  readonly nodeAddress: string;
}

/** Reaches a remoting client on whichever node it is connected to. */
export class ClientRelay {
  readonly local: LocalClients = new LocalClients();
  readonly #config: BrokerConfig;
  readonly #network: Network;
  readonly #cluster: ClusterApi;
  readonly #lastNodes = new LRUCache<string, string>({ max: REMEMBERED_CLIENTS });

  constructor(config: BrokerConfig, network: Network, cluster: ClusterApi) {
    this.#config = config;
    this.#network = network;
    this.#cluster = cluster;
  }

  serve(router: Router): void {
    router.unary(methods.listRemotingProducers, ({ header, group }) => ({
      producers: header?.brokerName === this.#config.brokerName ? this.local.producers(group) : [],
    }));
    router.unary(methods.findRemotingClient, (selector) => this.local.find(selector));
    router.unary(methods.callRemotingClient, async ({ client, request }) => ({
      reply: client && request && (await this.local.call(client, request)),
    }));
  }

  /** The producer group's clients on all members of this broker group, once each. */
  async producers(group: string): Promise<RemotingProducer[]> {
    const request = { header: { protocolVersion: PROTOCOL_VERSION, brokerName: this.#config.brokerName }, group };
    const lists = await Promise.all(
      this.#otherMembers().map((address) =>
        this.#network.call(address, methods.listRemotingProducers, request, NODE_TIMEOUT_MS).then(
          ({ producers }) => producers,
          () => [],
        ),
      ),
    );
    const all = [...lists.flat(), ...this.local.producers(group)];
    return [...new Map(all.map((each) => [each.clientId, each])).values()];
  }

  /** Adds the remoting producers to the connections that the API reports, since the leader does not know of them. */
  withProducers(api: LocalBrokerApi): LocalBrokerApi {
    return {
      ...api,
      getConnections: async (request, deadlineAtMs) => {
        const reply = await api.getConnections(request, deadlineAtMs);
        const remoting = (await this.producers(request.group)).map(({ clientId }) => ({
          sessionId: "",
          instance: clientId,
          // A heartbeat does not say whether the producer is transactional, so any of them may be asked.
          answersChecks: true,
        }));
        return { ...reply, producers: [...reply.producers, ...remoting] };
      },
    };
  }

  /** Searches all broker groups, since a client connects only to those that have its topics. */
  async find(selector: RemotingClientSelector): Promise<FoundClient | null> {
    const own = { ...this.local.find(selector), selector, nodeAddress: this.#config.advertisedAddress };
    const matches = [own];
    const asked = new Set([own.nodeAddress]);
    const ask = async (addresses: readonly string[]): Promise<FoundClient | undefined> => {
      const answers = addresses.flatMap((nodeAddress) => {
        if (asked.has(nodeAddress)) return [];
        asked.add(nodeAddress);
        return this.#network.call(nodeAddress, methods.findRemotingClient, selector, NODE_TIMEOUT_MS).then((match) => {
          const found = { ...match, selector, nodeAddress };
          matches.push(found);
          return match.certain ? found : Promise.reject(new Error("uncertain"));
        });
      });
      return Promise.any(answers).catch(() => undefined);
    };
    if (own.certain) return own;
    const last = this.#lastNodes.get(selector.clientId);
    const best = (): FoundClient | undefined =>
      matches.find(({ requestTopic }) => requestTopic !== "") ?? matches.find(({ found }) => found);
    const found =
      (await ask(last === undefined ? [] : [last])) ??
      (await ask([...this.#otherMembers(), ...this.#knownNodes()])) ??
      best() ??
      (await this.#cluster.refreshBrokerGroups().then(() => ask(this.#knownNodes()))) ??
      best();
    if (found?.certain === true) this.#lastNodes.set(selector.clientId, found.nodeAddress);
    else this.#lastNodes.delete(selector.clientId);
    return found ?? null;
  }

  /** Resolves with the client's reply, whatever its code. */
  async call({ selector, nodeAddress }: FoundClient, request: Request & { body?: Buffer }): Promise<Request> {
    const command = toCommand(request);
    const { reply } =
      nodeAddress === this.#config.advertisedAddress
        ? { reply: await this.local.call(selector, command) }
        : await this.#network.call(
            nodeAddress,
            methods.callRemotingClient,
            { client: selector, request: command },
            CLIENT_TIMEOUT_MS + NODE_TIMEOUT_MS,
          );
    if (reply === undefined) throw notConnected(selector.clientId);
    return toRequest(reply);
  }

  #otherMembers(): string[] {
    const { members = [] } = this.#cluster.nodeReport.status ?? {};
    return members.flatMap(({ nodeId, address }) => (nodeId === this.#config.nodeId || address === "" ? [] : address));
  }

  #knownNodes(): string[] {
    return this.#cluster.knownBrokerGroups.flatMap((each) => each.memberAddresses());
  }
}

export function notConnected(clientId: string): RemotingError {
  return new RemotingError(RESPONSE.systemError, `client ${quoted(clientId)} is not connected to any node in reach`);
}

function toCommand({ code, fields = {}, body = NO_BODY }: Request & { body?: Buffer }): RemotingCommand {
  const given = Object.entries(fields).flatMap(([name, value]) =>
    value === undefined ? [] : { name, value: String(value) },
  );
  return { code, remark: "", fields: given, body };
}
