import {
  type Environment,
  type GroupRoute,
  isDenial,
  type NameServerChanges,
  NameServerDefinition,
  nameServersAfter,
  OrdoError,
  type Route,
  toOrdoError,
} from "@ordomq/protocol";

const TIMEOUT_MS = 1500;

/** Asks the name servers. They do not talk to each other, and one that has just restarted knows nothing yet. */
export class NameServers {
  readonly #environment: Environment;
  readonly #configured: readonly string[];
  /** The first is the one in use. It starts out random, and one that fails goes to the back. */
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

  /** Each broker group keeps what administrators have changed of the list. An address stays while any group uses it. */
  follow(changes: readonly (NameServerChanges | undefined)[]): void {
    if (changes.length === 0) return;
    const wanted = new Set(changes.flatMap((each) => nameServersAfter(this.#configured, each)));
    this.#addresses = [...this.#addresses.filter((address) => wanted.delete(address)), ...wanted];
  }

  /** The first route that any of them has for an open topic, or null. */
  async route(topic: string): Promise<Route | null> {
    for (const address of this.#addresses) {
      const route = await this.#environment.network
        .call(address, NameServerDefinition.methods.getRoute, { topic }, TIMEOUT_MS)
        .catch(() => this.#demote(address));
      if (route?.topic?.open === true) return route;
    }
    return null;
  }

  /** Every group that any of them knows. `onGroups` hears each answer as it comes. Throws when none answers. */
  async groups(onGroups: (groups: GroupRoute[]) => void): Promise<GroupRoute[]> {
    const problems: OrdoError[] = [];
    const ask = async (address: string): Promise<GroupRoute[]> => {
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
      const words = problems.map(({ message }) => message).join("; ");
      throw problems.find(isDenial) ?? new OrdoError("NAME_SERVER_UNREACHABLE", `no name server answers: ${words}`);
    }
    const newestLast = answers.flat().toSorted((a, b) => a.incarnation - b.incarnation || a.term - b.term);
    return [...new Map(newestLast.map((group) => [group.brokerName, group])).values()];
  }

  #demote(address: string): null {
    this.#addresses = this.#addresses.toSorted((a, b) => Number(a === address) - Number(b === address));
    return null;
  }
}
