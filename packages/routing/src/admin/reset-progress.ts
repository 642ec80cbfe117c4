/** Moves a consumer group's progress, in all the broker groups of a topic or in one. */
import { BrokerDefinition, OperatorDefinition, OrdoError, type Position } from "@ordomq/protocol";
import type { BrokerGroup } from "../broker-group.js";
import { toWriteError } from "../errors.js";
import { resolveQueue } from "../queue-choice.js";
import { type AdminCall, beforeWriting, writeToEach } from "./admin-call.js";

const { methods } = BrokerDefinition;

export interface ProgressReset {
  readonly group: string;
  readonly topic: string;
  readonly to: Position;
  readonly instance?: string | undefined;
  readonly brokerName?: string | undefined;
  readonly queueId?: number | undefined;
  readonly rewindOnly: boolean;
  /** Accepts a consumer group that no broker knows yet. */
  readonly createGroup: boolean;
  /** How long the whole call may take. */
  readonly deadlineMs: number;
}

export interface ResetPosition {
  topic: string;
  brokerName: string;
  queueId: number;
  instance: string;
  offset: number;
}

export async function resetProgress(call: AdminCall, settings: ProgressReset): Promise<ResetPosition[]> {
  const { group, topic, to, instance, queueId, rewindOnly } = settings;
  const hosts = await hostsOf(call, settings);
  // Once one broker group has a reset, ordered delivery waits for the others. So none gets it while another is down.
  if (hosts.length > 1)
    await beforeWriting(call.callEachLeader(hosts, methods.getTopic, (header) => ({ header, topic })));
  const sharedForMs = hosts.length > 1 ? Math.ceil(settings.deadlineMs) : undefined;
  const request = {
    group,
    topic,
    instance,
    queueId,
    to,
    consumerId: "",
    requestId: call.cluster.random.id(),
    sharedForMs,
  };
  const method = rewindOnly ? OperatorDefinition.methods.rewind : methods.reset;
  // A broker group in which the consumer group has not consumed the topic answers with no queues.
  const reset = async (brokerGroup: BrokerGroup): Promise<ResetPosition[]> => {
    const { queues } = await call.callLeader(brokerGroup, method, { ...request, header: brokerGroup.header });
    return queues.map((each) => ({
      topic,
      brokerName: brokerGroup.name,
      queueId: each.queueId,
      instance: each.instance,
      offset: each.offset,
    }));
  };
  const what = `resetting consumer group ${group}`;
  const answers = await writeToEach(what, hosts, reset);
  const positions = answers.flat();
  const unconsumed = hosts.filter((_, i) => answers[i]?.length === 0);
  // Each instance of a broadcasting consumer group has its own progress, so there is no shared progress to create.
  const broadcasts = instance !== undefined || positions.some((position) => position.instance !== "");
  if (positions.length === 0 && (broadcasts || !(settings.createGroup || (await consumerGroupExists(call, group)))))
    throw notSubscribed(group, topic, instance);
  if (broadcasts) return positions;
  const started = await writeToEach(what, unconsumed, async (brokerGroup) => {
    // A position that the queue does not have must be refused before the consumer group is subscribed.
    if (queueId !== undefined) await beforeWriting(checkPosition(call, brokerGroup, topic, queueId, to));
    await call.callLeader(brokerGroup, methods.awaitTopic, {
      header: brokerGroup.header,
      group,
      topic,
      instance: "",
    });
    return reset(brokerGroup);
  }).catch((cause: unknown) => Promise.reject(toWriteError(cause, positions.length > 0 ? "unknown" : undefined)));
  return [...positions, ...started.flat()];
}

/** An empty `instance` means that one was required and not given. */
export function notSubscribed(group: string, topic: string, instance: string | undefined): OrdoError {
  if (instance === "")
    return new OrdoError("INVALID_ARGUMENT", `consumer group ${group} broadcasts, so specify an instance`);
  const who = instance === undefined ? `consumer group ${group}` : `instance ${instance} of consumer group ${group}`;
  return new OrdoError("GROUP_NOT_FOUND", `${who} has not consumed topic ${topic}`);
}

async function hostsOf(
  call: AdminCall,
  { topic, brokerName, queueId }: ProgressReset,
): Promise<readonly BrokerGroup[]> {
  const hosts = await call.brokerGroupsOfTopic(topic);
  if (queueId !== undefined)
    resolveQueue(await call.cluster.topics.require(topic, call.deadlineAtMs), { brokerName, queueId }, "read");
  const chosen = hosts.filter(({ name }) => name === (brokerName ?? name));
  if (chosen.length > 0) return chosen;
  throw new OrdoError("INVALID_ARGUMENT", `topic ${topic} is only on ${hosts.map(({ name }) => name).join(", ")}`);
}

async function consumerGroupExists(call: AdminCall, group: string): Promise<boolean> {
  const answers = await beforeWriting(
    call.callEachLeader(await call.brokerGroupsIn({}), OperatorDefinition.methods.removeGroup, (header) => ({
      header,
      deletion: { group, topic: "", progress: false },
      dryRun: true,
    })),
  );
  return answers.some(({ known }) => known);
}

/** Throws if the queue does not have the position. */
async function checkPosition(
  call: AdminCall,
  brokerGroup: BrokerGroup,
  topic: string,
  queueId: number,
  from: Position,
): Promise<void> {
  const request = { header: brokerGroup.header, topic, queueId, from, maxMessages: 1, fromReplica: false };
  await call.callLeader(brokerGroup, methods.read, request);
}
