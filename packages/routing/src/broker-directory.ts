import { type BrokerGroupRoute, isAuthError, OrdoError, toOrdoError } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { Environment } from "@ordomq/transport";
import { BrokerGroup } from "./broker-group.js";
import type { NameServers } from "./name-servers.js";
import { type Lifetime, retryDelayMs } from "./retry.js";

const REFRESH_EVERY_MS = 30_000;
const REFRESH_WHILE_SEARCHING_MS = 1000;

/**
 * The broker groups that this client knows of. The directory refreshes them from the name servers and keeps them, so
 * traffic goes on while every name server is down.
 */
export class BrokerDirectory {
  readonly #environment: Environment;
  readonly #lifetime: Lifetime;
  readonly #nameServers: NameServers;
  readonly #groups = new Map<string, BrokerGroup>();
  readonly #refresher: Timer;
  readonly #listeners = new Set<(groups: readonly BrokerGroup[]) => void>();
  #refreshedAtMs = -Infinity;
  #registered: readonly BrokerGroup[] = [];

  constructor(environment: Environment, lifetime: Lifetime, nameServers: NameServers) {
    this.#environment = environment;
    this.#lifetime = lifetime;
    this.#nameServers = nameServers;
    this.#refresher = every(environment.clock, REFRESH_EVERY_MS, () => void this.#refreshPeriodically());
  }

  group(name: string): BrokerGroup {
    const group =
      this.#groups.get(name) ??
      new BrokerGroup(name, this.#environment, this.#lifetime, () => this.#refreshInBackground());
    this.#groups.set(name, group);
    return group;
  }

  /** The broker groups that were registered at the last refresh. */
  get registered(): readonly BrokerGroup[] {
    return this.#registered;
  }

  knows(name: string): boolean {
    return (this.#groups.get(name)?.addresses.length ?? 0) > 0;
  }

  updateRoutes(routes: readonly BrokerGroupRoute[]): void {
    for (const route of routes) this.group(route.brokerName).updateRoute(route);
  }

  /** Sets the route of the caller's own broker group, which a broker knows without asking a name server. */
  updateOwnGroup(route: BrokerGroupRoute): void {
    this.updateRoutes([route]);
    if (this.#registered.length === 0) this.#registered = [this.group(route.brokerName)];
  }

  /** Fetches the routes from the name servers, in order of broker name. Throws when no name server answers. */
  async refresh(onAnswer: () => void = () => {}): Promise<BrokerGroupRoute[]> {
    this.#refreshedAtMs = this.#environment.clock.now();
    this.#applyNameServerChanges();
    const routes = await this.#nameServers.groups((groups) => {
      this.updateRoutes(groups);
      onAnswer();
    });
    routes.sort((a, b) => (a.brokerName < b.brokerName ? -1 : 1));
    this.updateRoutes(routes);
    if (routes.length > 0) this.#registered = routes.map(({ brokerName }) => this.group(brokerName));
    this.#applyNameServerChanges();
    for (const listener of this.#listeners) listener(this.#registered);
    return routes;
  }

  /**
   * Calls `listener` with the registered broker groups, now and after each refresh. Returns a function that removes it.
   */
  onGroups(listener: (groups: readonly BrokerGroup[]) => void): () => void {
    this.#listeners.add(listener);
    listener(this.#registered);
    return (): void => void this.#listeners.delete(listener);
  }

  /** Resolves as soon as one name server answers, without waiting for a frozen one to time out. */
  async connect(deadlineAtMs: number): Promise<void> {
    const { clock } = this.#environment;
    for (const startedAtMs = clock.now(); ; await this.#lifetime.sleep(retryDelayMs(clock.now() - startedAtMs))) {
      try {
        return await new Promise<void>((resolve, reject) => void this.refresh(resolve).catch(reject));
      } catch (error) {
        if (clock.now() >= deadlineAtMs || isAuthError(toOrdoError(error))) throw error;
      }
    }
  }

  /** The registered broker groups, or the last known ones while no name server has any. Waits until there is one. */
  async registeredGroups(deadlineAtMs: number): Promise<readonly BrokerGroup[]> {
    const { clock } = this.#environment;
    for (const startedAtMs = clock.now(); ; await this.#lifetime.sleep(retryDelayMs(clock.now() - startedAtMs))) {
      const problem = await this.refresh().then(
        () => "no broker has registered with the name servers",
        (error: Error) => error.message,
      );
      if (this.#registered.length > 0) return this.#registered;
      if (clock.now() >= deadlineAtMs) throw new OrdoError("DEADLINE_EXCEEDED", problem, { outcome: "refused" });
    }
  }

  close(): void {
    this.#refresher.cancel();
  }

  /**
   * If all name servers have been replaced, only the brokers know the new addresses, so the brokers are polled when no
   * name server has a route.
   */
  async #refreshPeriodically(): Promise<void> {
    const routes = await this.refresh().catch(() => []);
    if (routes.length === 0 && !this.#lifetime.closed) for (const group of this.#registered) group.pollMembers();
  }

  #applyNameServerChanges(): void {
    this.#nameServers.applyChanges(this.#registered.map(({ nameServerChanges }) => nameServerChanges));
  }

  #refreshInBackground(): void {
    if (this.#environment.clock.now() - this.#refreshedAtMs < REFRESH_WHILE_SEARCHING_MS) return;
    // If the refresh fails, the known routes stay in use.
    this.refresh().catch(() => {});
  }
}
