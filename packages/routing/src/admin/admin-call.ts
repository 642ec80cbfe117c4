/** What all admin calls share: their deadline, and the choice of broker groups to call. */
import { checkName, OrdoError, quoted, type RequestHeader } from "@ordomq/protocol";
import type { Method } from "@ordomq/transport";
import type { BrokerGroup } from "../broker-group.js";
import type { Cluster } from "../cluster.js";
import { partlyDoneError, toWriteError } from "../errors.js";

interface Placement {
  readonly cluster?: string | undefined;
  readonly brokerNames?: readonly string[] | undefined;
}

/** One admin call, which may make several RPCs to several broker groups within one deadline. */
export class AdminCall {
  readonly cluster: Cluster;
  readonly deadlineAtMs: number;

  constructor(cluster: Cluster, deadlineMs: number) {
    if (cluster.lifetime.closed) throw new OrdoError("CLOSED", "the client is closed", { outcome: "refused" });
    this.cluster = cluster;
    this.deadlineAtMs = cluster.clock.now() + deadlineMs;
  }

  /** The broker groups that host the topic, or all registered broker groups if no topic is given. */
  async brokerGroupsOfTopic(topic: string | undefined): Promise<readonly BrokerGroup[]> {
    const { directory, topics } = this.cluster;
    if (topic === undefined) return this.brokerGroupsIn({});
    checkName("topic", topic);
    return (await topics.require(topic, this.deadlineAtMs)).shards.map(({ brokerName }) => directory.group(brokerName));
  }

  /**
   * The registered broker groups that the placement selects, by default all. Throws for a name that is not registered.
   */
  async brokerGroupsIn({ cluster, brokerNames }: Placement): Promise<BrokerGroup[]> {
    const registered = await this.cluster.directory.registeredGroups(this.deadlineAtMs);
    const groups = registered.filter(({ clusterName }) => clusterName === (cluster ?? clusterName));
    if (groups.length === 0)
      throw notRegistered(
        "cluster",
        cluster,
        registered.map(({ clusterName }) => clusterName),
      );
    const names = groups.map(({ name }) => name);
    const missing = brokerNames?.find((name) => !names.includes(name));
    if (missing !== undefined) throw notRegistered("broker group", missing, names);
    return groups.filter(({ name }) => brokerNames?.includes(name) ?? true);
  }

  /** The broker group with this name. The name may be left out if there is only one broker group. */
  async brokerGroup(brokerName: string | undefined): Promise<BrokerGroup> {
    const groups = await this.brokerGroupsIn({ brokerNames: brokerName === undefined ? undefined : [brokerName] });
    if (groups[0] !== undefined && groups.length === 1) return groups[0];
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `specify a broker group, one of: ${groups.map(({ name }) => name).join(", ")}`,
    );
  }

  callLeader<Request, Reply>(
    group: BrokerGroup,
    method: Method<Request, Reply>,
    request: NoInfer<Request>,
  ): Promise<Reply> {
    return group.call(method, request, this.deadlineAtMs);
  }

  /** Sends the same request to each broker group's leader. */
  callEachLeader<Request extends { header: RequestHeader | undefined }, Reply>(
    groups: readonly BrokerGroup[],
    method: Method<Request, Reply>,
    request: (header: RequestHeader) => NoInfer<Request>,
  ): Promise<(Reply & { group: BrokerGroup })[]> {
    return Promise.all(
      groups.map(async (group) => ({ ...(await this.callLeader(group, method, request(group.header))), group })),
    );
  }
}

/** Wraps a step that comes before any write, so that its failure has the outcome `"refused"`. */
export function beforeWriting<T>(step: Promise<T>): Promise<T> {
  return step.catch((cause: unknown) => Promise.reject(toWriteError(cause, "refused")));
}

/**
 * Writes to each broker group. If any write fails, this throws, and the outcome is unknown unless every broker group
 * refused. `what` begins the error message, as in "deleting topic T".
 */
export async function writeToEach<T>(
  what: string,
  groups: readonly BrokerGroup[],
  write: (group: BrokerGroup) => Promise<T>,
): Promise<T[]> {
  const results = await Promise.allSettled(groups.map(write));
  const errors = results.flatMap((result) => (result.status === "rejected" ? toWriteError(result.reason) : []));
  if (errors.length === 0) return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  const namesOf = (status: string): string[] =>
    groups.filter((_, i) => results[i]?.status === status).map(({ name }) => name);
  throw partlyDoneError(
    what,
    namesOf("fulfilled"),
    namesOf("rejected"),
    errors.find(({ outcome }) => outcome === "unknown") ?? errors[0],
  );
}

function notRegistered(what: string, name: string | undefined, known: readonly string[]): OrdoError {
  return new OrdoError(
    "INVALID_ARGUMENT",
    `no ${what} ${quoted(name)} is registered; the registered ones are: ${[...new Set(known)].join(", ")}`,
  );
}
