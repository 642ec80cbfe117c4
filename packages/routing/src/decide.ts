/** Decides the outcome of a delayed or half message whose broker group the caller may not know. */
import {
  BrokerDefinition,
  type DecideReply,
  type DecideRequest,
  OrdoError,
  type ScheduledOutcome,
} from "@ordomq/protocol";
import type { BrokerGroup } from "./broker-group.js";
import type { Cluster } from "./cluster.js";

export type Decision = Omit<DecideRequest, "header">;

/**
 * Sends the decision to every broker group of the topic, or only to `brokerName`. Resolves with the message's outcome,
 * or with undefined if no broker group has the message.
 */
export async function decideOnAnyBrokerGroup(
  cluster: Cluster,
  request: Decision,
  deadlineAtMs: number,
  brokerName?: string,
): Promise<ScheduledOutcome | undefined> {
  const { topics, directory } = cluster;
  const { shards } = topics.cached(request.topic) ?? (await topics.require(request.topic, deadlineAtMs));
  const answers = shards
    .filter((shard) => shard.brokerName === (brokerName ?? shard.brokerName))
    .map(async (shard) => callDecide(cluster, directory.group(shard.brokerName), request, deadlineAtMs));
  return (await firstWithOutcome(answers))?.outcome;
}

/**
 * Resolves with the first reply that has an outcome, without waiting for the other broker groups. If no reply has one,
 * it rejects if any call failed.
 */
export function firstWithOutcome<T extends DecideReply>(answers: readonly Promise<T>[]): Promise<T | undefined> {
  const withOutcome = answers.map(async (answer) =>
    (await answer).outcome === undefined ? Promise.reject(new Error("no such message")) : answer,
  );
  return Promise.any(withOutcome).catch(() => Promise.all(answers).then(() => undefined));
}

export function callDecide(
  { lifetime }: Cluster,
  group: BrokerGroup,
  request: Decision,
  deadlineAtMs: number,
): Promise<DecideReply> {
  if (lifetime.closed) throw new OrdoError("CLOSED", "the client is closed", { outcome: "refused" });
  return group.call(BrokerDefinition.methods.decide, { ...request, header: group.header }, deadlineAtMs);
}
