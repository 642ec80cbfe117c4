/** Keeps a topic's retention settings from being lost on their way into a broker group's log. */
import {
  BrokerDefinition,
  describeRetention,
  isHostedBy,
  OrdoError,
  type Retention,
  RETENTION_FORMAT,
  sameRetention,
  type Topic,
} from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";

const CALL_TIMEOUT_MS = 3000;

/** Throws if the topic has settings that a member would ignore, and so delete what the topic is to keep. */
export async function requireRetentionFormat(
  logFormat: LogFormatGate,
  topic: Topic,
  brokerName: string,
): Promise<void> {
  if (topic.retention !== undefined)
    await logFormat.requireFormat(RETENTION_FORMAT, `the retention of topic ${topic.name} on ${brokerName}`);
}

/** Returns the topic as this broker group may log it. One that has no queues of it can do without the settings. */
export async function loggableTopic(logFormat: LogFormatGate, topic: Topic, brokerName: string): Promise<Topic> {
  if (!isHostedBy(topic, brokerName) && logFormat.supported < RETENTION_FORMAT)
    return { ...topic, retention: undefined };
  await requireRetentionFormat(logFormat, topic, brokerName);
  return topic;
}

/**
 * Throws if a repeated creation would leave the hosts with different settings. A request that has none may pass only
 * once the topic is open, since its caller goes on to the hosts that have yet to get the topic.
 */
export function checkSameRetention(existing: Topic, { retention, open }: Topic): void {
  if (sameRetention(existing.retention, retention) || (retention === undefined && (existing.open || open))) return;
  const state = existing.open ? "exists" : "is being created";
  throw new OrdoError(
    "TOPIC_CONFLICT",
    `topic ${existing.name} ${state} with other settings: ${describeRetention(existing.retention)}`,
  );
}

/**
 * The settings that another host has. A host that has lost an open topic needs them, because an SDK of release 0.1.0
 * that creates the topic again has dropped them from its copy.
 */
export async function retentionElsewhere(
  { context, brokerGroups }: LeaderContext,
  { name, shards }: Topic,
): Promise<Retention | undefined> {
  for (const { brokerName } of shards.filter((shard) => shard.brokerName !== context.config.brokerName)) {
    const { getTopic } = BrokerDefinition.methods;
    const { topic } = await brokerGroups.call(
      brokerName,
      getTopic,
      (header) => ({ header, topic: name }),
      CALL_TIMEOUT_MS,
    );
    if (topic !== undefined) return topic.retention;
  }
  return undefined;
}
