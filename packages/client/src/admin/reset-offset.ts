/** The admin call that moves a consumer group's progress. */
import { BrokerDefinition, OperatorDefinition, OrdoError, type Position } from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, resolveQueue, toWriteError, withWriteOutcome } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { type AdminCall, beforeWriting, startCall, writeToEach } from "./admin-call.js";
import { type GroupOptions, groupSchema, notSubscribed, type QueuePosition } from "./consumer-groups.js";

const { methods } = BrokerDefinition;

export interface ResetOptions extends GroupOptions {
  topic: string;
  /** Where the consumer group continues. Give this or `offset`. */
  to?: option.Place | undefined;
  /** The offset at which the consumer group continues. It needs `queueId`. */
  offset?: number | undefined;
  /** Only this instance of a broadcasting consumer group. */
  instance?: string | undefined;
  /** Only the queues of this broker group. */
  brokerName?: string | undefined;
  /** Only this queue. */
  queueId?: number | undefined;
  /**
   * Only moves backwards. A queue in which the consumer group has not reached the target is left alone, so no message
   * is skipped.
   */
  rewindOnly?: boolean | undefined;
  /** Accepts a consumer group that no broker knows yet. Without this it is refused, since its name may be misspelt. */
  createGroup?: boolean | undefined;
}

const schema = groupSchema
  .extend({
    topic: z.string(),
    to: option.place.optional(),
    offset: option.offset.optional(),
    instance: z.string().optional(),
    brokerName: z.string().optional(),
    queueId: option.queueId.optional(),
    rewindOnly: z.boolean().default(false),
    createGroup: z.boolean().default(false),
  })
  .refine(({ offset, queueId }) => offset === undefined || queueId !== undefined, "an offset needs a queueId");

type Settings = z.infer<typeof schema>;

export function resetOffset(cluster: Cluster, options: ResetOptions): Promise<QueuePosition[]> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "resetOffset", schema, options);
    const { group, topic, instance, queueId, rewindOnly } = settings;
    const to = option.exactPositionOf("resetOffset takes offset or to", settings.offset, settings.to);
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
      requestId: cluster.random.id(),
      sharedForMs,
    };
    const method = rewindOnly ? OperatorDefinition.methods.rewind : methods.reset;
    // A broker group in which the consumer group has not consumed the topic answers with no queues.
    const reset = async (brokerGroup: BrokerGroup): Promise<QueuePosition[]> => {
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
  });
}

async function hostsOf(call: AdminCall, { topic, brokerName, queueId }: Settings): Promise<readonly BrokerGroup[]> {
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
