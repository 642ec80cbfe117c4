import { checkName, type Method } from "@ordomq/protocol";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import { writeError } from "../trouble.js";

/** One admin call, which may take several calls to several broker groups within its deadline. */
export class Errand {
  readonly cluster: Cluster;
  readonly deadlineAtMs: number;

  constructor(cluster: Cluster, deadlineMs: number) {
    cluster.lifetime.check();
    this.cluster = cluster;
    this.deadlineAtMs = cluster.clock.now() + deadlineMs;
  }

  /** The broker groups that host the topic, or all that are registered. */
  async groupsOf(topic: string | undefined): Promise<readonly BrokerGroup[]> {
    const { directory, topics } = this.cluster;
    if (topic === undefined) return directory.registeredGroups(this.deadlineAtMs);
    checkName("topic", topic);
    return (await topics.require(topic, this.deadlineAtMs)).shards.map(({ brokerName }) => directory.group(brokerName));
  }

  call<Request, Reply>(group: BrokerGroup, method: Method<Request, Reply>, request: NoInfer<Request>): Promise<Reply> {
    return group.call(method, request, this.deadlineAtMs);
  }
}

/** If one group fails, the outcome is unknown unless every group refused. */
export async function writeToEach<T>(
  groups: readonly BrokerGroup[],
  write: (group: BrokerGroup) => Promise<T>,
): Promise<T[]> {
  const results = await Promise.allSettled(groups.map(write));
  const errors = results.flatMap((result) => (result.status === "rejected" ? writeError(result.reason) : []));
  const refused = errors.filter(({ outcome }) => outcome === "refused").length === groups.length;
  if (errors.length > 0) throw writeError(errors[0], refused ? "refused" : "unknown");
  return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
}
