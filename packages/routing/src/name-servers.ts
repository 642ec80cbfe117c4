import {
  applyNameServerChanges,
  type BrokerGroupRoute,
  isAuthError,
  type NameServerChanges,
  NameServerDefinition,
  OrdoError,
  type Route,
  toOrdoError,
} from "@ordomq/protocol";
import type { Environment } from "@ordomq/transport";

const TIMEOUT_MS = 1500;

/**
 * The client of the name servers. They do not talk to each other, and one that has just restarted knows nothing yet, so
 * when one has no answer, this client asks the others.
 */
export class NameServers {
  readonly #environment: Environment;
  readonly #configured: readonly string[];
  /** The first address is the one in use. It is chosen at random, and one that fails goes to the back. */
  #addresses: readonly string[];

  constructor(environment: Environment, addresses: readonly string[]) {
    const first = Math.floor(environment.random.fraction() * addresses.length);
    this.#environment = environment;
    this.#configured = addresses;
    this.#addresses = [...addresses.slice(first), ...addresses.slice(0, first)];
  }

  get addresses(): readonly string[] {
    return this.#addresses;
  }

  /**
   * Applies the administrators' changes to the list of name servers. Each broker group stores its own changes, and an
   * address stays while any broker group uses it.
   */
  applyChanges(changes: readonly (NameServerChanges | undefined)[]): void {
    if (changes.length === 0) return;
    const wanted = new Set(changes.flatMap((each) => applyNameServerChanges(this.#configured, each)));
    this.#addresses = [...this.#addresses.filter((address) => wanted.delete(address)), ...wanted];
  }

  /** The first route that any name server has for the topic, if that topic is open. Otherwise null. */
  async route(topic: string): Promise<Route | null> {
    for (const address of this.#addresses) {
      const route = await this.#environment.network
        .call(address, NameServerDefinition.methods.getRoute, { topic }, TIMEOUT_MS)
        .catch(() => this.#demote(address));
      if (route?.topic?.open === true) return route;
    }
    return null;
  }

  /**
   * Every broker group that any name server knows. `onGroups` gets each answer as it comes. Throws when none answers.
   */
  async groups(onGroups: (groups: BrokerGroupRoute[]) => void): Promise<BrokerGroupRoute[]> {
    const problems: OrdoError[] = [];
    const ask = async (address: string): Promise<BrokerGroupRoute[]> => {
      try {
        const { groups } = await this.#environment.network.call(
          address,
          NameServerDefinition.methods.getCluster,
          {},
          TIMEOUT_MS,
        );
        onGroups(groups);
        return groups;
      } catch (error) {
        this.#demote(address);
        problems.push(toOrdoError(error));
        return [];
      }
    };
    const answers = await Promise.all(this.#addresses.map(ask));
    if (problems.length === answers.length) {
      const reasons = problems.map(({ message }) => message).join("; ");
      throw (
        problems.find(isAuthError) ?? new OrdoError("NAME_SERVER_UNREACHABLE", `no name server answers: ${reasons}`)
      );
    }
    const newestLast = answers.flat().toSorted((a, b) => a.clusterEpoch - b.clusterEpoch || a.term - b.term);
    return [...new Map(newestLast.map((group) => [group.brokerName, group])).values()];
  }

  #demote(address: string): null {
    this.#addresses = this.#addresses.toSorted((a, b) => Number(a === address) - Number(b === address));
    return null;
  }
}
