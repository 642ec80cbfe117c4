/** Finds the leader of one broker group, and makes calls to that leader or to a follower. */
import {
  BrokerDefinition,
  type BrokerGroupRoute,
  isAuthError,
  isTransient,
  type Member,
  type NameServerChanges,
  type NodeStatus,
  OrdoError,
  PROTOCOL_VERSION,
  type RequestHeader,
  toOrdoError,
} from "@ordomq/protocol";
import { type Environment, type Method, UnknownMethodError } from "@ordomq/transport";
import { type Lifetime, retryDelayMs } from "./retry.js";

const STATUS_TIMEOUT_MS = 1500;
const FIRST_CALL_TIMEOUT_MS = 2000;
const LEADER_WAIT_MS = 200;

export interface Leader {
  readonly address: string;
  readonly clusterEpoch: number;
  readonly term: number;
}

type Attempt<Reply> = (leaderAddress: string, timeoutMs: number) => Promise<Reply>;

/**
 * The client of one broker group. It finds the leader by asking the members themselves, so that a failover does not
 * depend on a name server, and it retries calls until a leader answers them.
 */
export class BrokerGroup {
  readonly name: string;
  readonly header: RequestHeader;
  clusterName = "";
  nameServerChanges: NameServerChanges | undefined;
  readonly #environment: Environment;
  readonly #lifetime: Lifetime;
  readonly #onSearch: () => void;
  /** The members' addresses by node id, from two sources. Either can be out of date, so both are tried. */
  readonly #addresses = { nameServers: new Map<string, string>(), brokers: new Map<string, string>() };
  readonly #polling = new Set<string>();
  readonly #leaderListeners = new Set<() => void>();
  readonly #lastAnswers = new Map<string, string>();
  /** The error of each member whose last status request failed, by address. */
  readonly #failures = new Map<string, { readonly error: OrdoError; readonly atMs: number }>();
  #leader: Leader | null = null;
  /** The latest cluster epoch seen. The nodes of an earlier epoch have been replaced, although they may still run. */
  #clusterEpoch = 0;
  /** The commit index of the node whose list of members is in use. */
  #commitIndex = 0;
  #hasSlave = false;
  /** The replicas' addresses, in the order in which they are tried. One that fails goes to the back. */
  #replicas: string[] = [];

  /** `onSearch` is called whenever the members are asked for the leader. */
  constructor(name: string, environment: Environment, lifetime: Lifetime, onSearch: () => void) {
    this.name = name;
    this.header = { protocolVersion: PROTOCOL_VERSION, brokerName: name };
    this.#environment = environment;
    this.#lifetime = lifetime;
    this.#onSearch = onSearch;
  }

  get leader(): Leader | null {
    return this.#leader;
  }

  /** One address for each member, in order of node id. */
  get addresses(): string[] {
    const members = new Map([...this.#addresses.nameServers, ...this.#addresses.brokers]);
    return [...members].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, address]) => address);
  }

  /** Why the broker group is not answering, as far as is known. */
  get problem(): string {
    if (this.#leader !== null) return `the leader of ${this.name}, at ${this.#leader.address}, has not answered`;
    const answers = [...this.#lastAnswers.values()].join(", ") || "no node has answered";
    return `broker group ${this.name} has no leader in reach: ${answers}`;
  }

  /** `problem`, with the error of the last attempt. A reachable leader can still refuse a call for a while. */
  problemAfter(lastError: OrdoError | null): string {
    return lastError === null || this.problem.includes(lastError.message)
      ? this.problem
      : `${this.problem}; the last attempt ended with: ${lastError.message}`;
  }

  /** Returns an error if no member answers, and one has refused this client's credentials since `sinceMs`. */
  denialSince(sinceMs: number): OrdoError | undefined {
    const failures = [...this.#allAddresses()].map((address) => this.#failures.get(address));
    if (failures.includes(undefined)) return undefined;
    return failures.find((failure) => failure !== undefined && failure.atMs >= sinceMs && isAuthError(failure.error))
      ?.error;
  }

  updateRoute({ clusterName, members, clusterEpoch, nameServers }: BrokerGroupRoute): void {
    this.clusterName = clusterName;
    if (this.#acceptClusterEpoch(clusterEpoch)) this.nameServerChanges = nameServers;
    this.#updateMembers("nameServers", members);
  }

  /** Calls `listener` whenever a leader is found. Returns a function that removes the listener. */
  onLeaderFound(listener: () => void): () => void {
    this.#leaderListeners.add(listener);
    return (): void => void this.#leaderListeners.delete(listener);
  }

  /** Whether the known leader has a later cluster epoch or term than `earlier`. */
  isReplaced(earlier: Leader | null): boolean {
    const leader = this.#leader;
    if (leader === null || earlier === null) return false;
    return (leader.clusterEpoch - earlier.clusterEpoch || leader.term - earlier.term) > 0;
  }

  forgetLeader(leader: Leader): void {
    if (this.#leader === leader) this.#leader = null;
  }

  searchForLeader(): void {
    this.pollMembers();
    this.#onSearch();
  }

  /** Asks all members for their status at once, so that a frozen member delays nothing. */
  pollMembers(): void {
    const addresses = this.#allAddresses();
    for (const byAddress of [this.#lastAnswers, this.#failures])
      for (const address of byAddress.keys()) if (!addresses.has(address)) byAddress.delete(address);
    for (const address of addresses) if (!this.#polling.has(address)) void this.#pollMember(address);
  }

  /** Throws when the node does not answer, or is not in this broker group. */
  async statusOf(address: string): Promise<NodeStatus> {
    const status = await this.#environment.network.call(
      address,
      BrokerDefinition.methods.getStatus,
      {},
      STATUS_TIMEOUT_MS,
    );
    if (status.brokerName !== this.name)
      throw new OrdoError("UNAVAILABLE", `${address} belongs to ${status.brokerName}`);
    return status;
  }

  /** Calls the leader, and retries through elections until the deadline. The method must be safe to repeat. */
  call<Request, Reply>(method: Method<Request, Reply>, request: Request, deadlineAtMs: number): Promise<Reply> {
    return this.retryOnLeader(this.#attemptOf(method, request), deadlineAtMs);
  }

  /** Like `call`, but a slave answers while its master is down. */
  lookUp<Request extends { fromReplica: boolean }, Reply>(
    method: Method<Request, Reply>,
    request: Request,
    deadlineAtMs: number,
  ): Promise<Reply> {
    const callSlave = (): Promise<Reply> => this.callReplica(method, { ...request, fromReplica: true }, deadlineAtMs);
    return this.retryOnLeader(this.#attemptOf(method, request), deadlineAtMs, callSlave);
  }

  /** Runs `attempt` against the current leader, again after each transient error, until the deadline. */
  async retryOnLeader<Reply>(
    attempt: Attempt<Reply>,
    deadlineAtMs: number,
    callSlave: (() => Promise<Reply>) | null = null,
  ): Promise<Reply> {
    const { clock } = this.#environment;
    const startedAtMs = clock.now();
    let attempts = 0;
    let lastError: OrdoError | null = null;
    let [lastAddress, refusesUntilMs] = ["", 0];
    while (clock.now() < deadlineAtMs) {
      const leader = this.#leader;
      if (leader === null) {
        const denial = this.denialSince(startedAtMs);
        if (denial !== undefined) throw withOutcome(denial, attempts);
        if (callSlave !== null && this.#hasSlave && clock.now() - startedAtMs > STATUS_TIMEOUT_MS) return callSlave();
        this.searchForLeader();
      } else {
        try {
          const timeoutMs = Math.min(deadlineAtMs - clock.now(), FIRST_CALL_TIMEOUT_MS * ++attempts);
          return await attempt(leader.address, timeoutMs);
        } catch (error) {
          const failure = toOrdoError(error);
          if (!isTransient(failure)) throw isRefusedAtPort(failure) ? withOutcome(failure, attempts - 1) : error;
          if (failure instanceof UnknownMethodError && (await this.statusOf(leader.address).catch(() => null))) {
            const problem = `the leader of ${this.name} runs a release that is too old for this call; upgrade it`;
            throw withOutcome(new OrdoError("UNSUPPORTED_VERSION", problem), attempts - 1);
          }
          // An attempt that the deadline has cut short says less than the one before it.
          if (lastError === null || clock.now() < deadlineAtMs) lastError = failure;
          // A node that is found to lead again after each failure is up, and has some other problem.
          const isUp = leader.address === lastAddress && failure.code === "UNAVAILABLE";
          [lastAddress, refusesUntilMs] = [leader.address, isUp ? clock.now() + FIRST_CALL_TIMEOUT_MS : 0];
          this.forgetLeader(leader);
        }
      }
      await this.#lifetime.sleep(
        retryDelayMs(clock.now() - startedAtMs),
        () => leader === null && this.#leader !== null,
      );
    }
    const problem =
      clock.now() < refusesUntilMs
        ? `${this.name} has a leader, and the last attempt ended with: ${lastError?.message}`
        : this.problemAfter(lastError);
    throw new OrdoError("DEADLINE_EXCEEDED", problem, { outcome: attempts > 0 ? "unknown" : "refused" });
  }

  /** Calls a follower, and the leader only if no follower can answer. The call works without a leader. */
  async callReplica<Request, Reply>(
    method: Method<Request, Reply>,
    request: Request,
    deadlineAtMs: number,
  ): Promise<Reply> {
    const { clock, network } = this.#environment;
    const startedAtMs = clock.now();
    for (let round = 1; ; round++) {
      if (this.#leader === null) this.searchForLeader();
      await this.#lifetime.sleep(LEADER_WAIT_MS, () => this.#leader !== null);
      const errors: OrdoError[] = [];
      for (const address of this.#replicasInOrder()) {
        try {
          const timeoutMs = Math.max(1, Math.min(deadlineAtMs - clock.now(), FIRST_CALL_TIMEOUT_MS * round));
          return await network.call(address, method, request, timeoutMs);
        } catch (error) {
          errors.push(toOrdoError(error));
          this.#replicas = [...this.#replicas.filter((other) => other !== address), address];
        }
      }
      const refusal = errors.some(isTransient) ? errors.find(isAuthError) : errors[0];
      if (refusal !== undefined) throw refusal;
      if (clock.now() >= deadlineAtMs) {
        const problems = [...new Set(errors.map(({ message }) => message))].join("; ");
        throw new OrdoError("DEADLINE_EXCEEDED", `no replica of ${this.name} could answer: ${problems}`);
      }
      await this.#lifetime.sleep(retryDelayMs(clock.now() - startedAtMs));
    }
  }

  #attemptOf<Request, Reply>(method: Method<Request, Reply>, request: Request): Attempt<Reply> {
    return (address, timeoutMs) => this.#environment.network.call(address, method, request, timeoutMs);
  }

  #allAddresses(): Set<string> {
    return new Set([...this.#addresses.nameServers.values(), ...this.#addresses.brokers.values()]);
  }

  /** Each client picks its own random order, so that the followers share the reads. */
  #replicasInOrder(): string[] {
    const addresses = this.#allAddresses();
    this.#replicas = this.#replicas.filter((address) => addresses.delete(address));
    for (const address of addresses) {
      this.#replicas.splice(Math.floor(this.#environment.random.fraction() * (this.#replicas.length + 1)), 0, address);
    }
    const isLeader = (address: string): number => Number(address === this.#leader?.address);
    return this.#replicas.toSorted((a, b) => isLeader(a) - isLeader(b));
  }

  async #pollMember(address: string): Promise<void> {
    this.#polling.add(address);
    const status = await this.statusOf(address).catch(toOrdoError);
    this.#polling.delete(address);
    this.#lastAnswers.set(
      address,
      status instanceof OrdoError ? status.message : `${status.nodeId} is a ${status.role}`,
    );
    if (status instanceof OrdoError)
      return void this.#failures.set(address, { error: status, atMs: this.#environment.clock.now() });
    this.#failures.delete(address);
    if (this.#lifetime.closed) return;
    const { clusterEpoch, term, serving, commitIndex } = status;
    if (!this.#acceptClusterEpoch(clusterEpoch))
      return void this.#lastAnswers.set(address, `${status.nodeId} belongs to a broker group that has been replaced`);
    this.#hasSlave ||= status.slave;
    // A removed node never hears of later members, so only the most up-to-date list counts.
    if (serving || commitIndex >= this.#commitIndex) {
      this.#commitIndex = commitIndex;
      this.#updateMembers("brokers", status.members);
      this.nameServerChanges = status.nameServers;
    }
    if (!serving || term <= (this.#leader?.term ?? -1)) return;
    this.#leader = { address, clusterEpoch, term };
    for (const listener of this.#leaderListeners) listener();
    this.#lifetime.condition.notifyAll();
  }

  /** Returns false for the epoch of a broker group that has been replaced. A later epoch discards the known leader. */
  #acceptClusterEpoch(clusterEpoch: number): boolean {
    if (clusterEpoch <= this.#clusterEpoch) return clusterEpoch === this.#clusterEpoch || clusterEpoch === 0;
    const replaced = this.#leader !== null;
    this.#clusterEpoch = clusterEpoch;
    this.#commitIndex = 0;
    this.#leader = null;
    if (replaced) this.pollMembers();
    return true;
  }

  #updateMembers(source: "nameServers" | "brokers", members: readonly Member[]): void {
    const before = this.#addresses[source];
    const known = members.map(({ nodeId, address }) => [nodeId, address || (before.get(nodeId) ?? "")] as const);
    this.#addresses[source] = new Map(known.filter(([, address]) => address !== ""));
  }
}

/** Whether the server refused the call before any handler saw it, because of its credentials or a limit of the port. */
function isRefusedAtPort(error: OrdoError): boolean {
  return isAuthError(error) || error.code === "LIMIT_EXCEEDED";
}

/**
 * A refusal before any handler ran says nothing about earlier attempts, so the outcome is unknown if there were any.
 */
function withOutcome({ code, message }: OrdoError, earlierAttempts: number): OrdoError {
  return new OrdoError(code, message, { outcome: earlierAttempts > 0 ? "unknown" : "refused" });
}
