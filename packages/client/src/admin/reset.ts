/** The admin call that moves a consumer group's progress. */
import { BrokerDefinition, OperatorDefinition, OrdoError, type Position } from "@ordomq/protocol";
import { z } from "zod";
import type { BrokerGroup } from "../cluster/broker-group.js";
import { resolveQueue } from "../cluster/queue-choice.js";
import type { Cluster } from "../cluster/cluster.js";
import * as option from "../options.js";
import { asWrite, writeError } from "../trouble.js";
import { beforeWriting, begin, type Errand, writeToEach } from "./calls.js";
import { type GroupOptions, groupSchema, notSubscribed, progressOn, type QueuePosition } from "./groups.js";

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
   * Only moves backwards. A queue in which the consumer group has not got that far is left alone, so no message is
   * skipped.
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

/** What one reset request moves, and where to. Without an instance or a queue id, it applies to all. */
interface Move {
  readonly instance: string | undefined;
  readonly queueId: number | undefined;
  readonly to: Position;
}

export function resetOffset(cluster: Cluster, options: ResetOptions): Promise<QueuePosition[]> {
  return asWrite(async () => {
    const [errand, settings] = begin(cluster, "resetOffset", schema, options);
    const { group, topic, instance, queueId, rewindOnly } = settings;
    const move = {
      instance,
      queueId,
      to: option.exactPositionOf("resetOffset takes offset or to", settings.offset, settings.to),
    };
    const hosts = await hostsOf(errand, settings);
    const reset = (on: BrokerGroup): Promise<QueuePosition[]> =>
      (rewindOnly ? rewind : commit)(errand, on, settings, move);
    const what = `resetting group ${group}`;
    const answers = await writeToEach(what, hosts, reset);
    const positions = answers.flat();
    const unconsumed = hosts.filter((_, i) => answers[i]?.length === 0);
    // Each instance of a broadcasting consumer group has its own progress, so there is no shared progress to create.
    const broadcasts = instance !== undefined || positions.some((position) => position.instance !== "");
    if (positions.length === 0 && (broadcasts || !(settings.createGroup || (await exists(errand, group)))))
      throw notSubscribed(group, topic, instance);
    if (broadcasts) return positions;
    const started = await writeToEach(what, unconsumed, async (on) => {
      // A position that the queue does not have must be refused before the consumer group is subscribed.
      if (queueId !== undefined) await beforeWriting(offsetAt(errand, on, topic, queueId, move.to));
      await errand.call(on, methods.awaitTopic, { greeting: on.greeting, group, topic, instance: "" });
      return reset(on);
    }).catch((cause: unknown) => Promise.reject(writeError(cause, positions.length > 0 ? "unknown" : undefined)));
    return [...positions, ...started.flat()];
  });
}

async function hostsOf(errand: Errand, { topic, brokerName, queueId }: Settings): Promise<readonly BrokerGroup[]> {
  const hosts = await errand.groupsOf(topic);
  if (queueId !== undefined)
    resolveQueue(await errand.cluster.topics.require(topic, errand.deadlineAtMs), { brokerName, queueId }, "read");
  const chosen = hosts.filter(({ name }) => name === (brokerName ?? name));
  if (chosen.length > 0) return chosen;
  throw new OrdoError("INVALID_ARGUMENT", `topic ${topic} is on ${hosts.map(({ name }) => name).join(", ")} alone`);
}

async function exists(errand: Errand, group: string): Promise<boolean> {
  const answers = await beforeWriting(
    errand.askEach(await errand.groupsIn({}), OperatorDefinition.methods.removeGroup, (greeting) => ({
      greeting,
      deletion: { group, topic: "", progress: false },
      dryRun: true,
    })),
  );
  return answers.some(({ known }) => known);
}

/** Resets on one broker group. Returns no positions if the consumer group has not consumed the topic there. */
async function commit(
  errand: Errand,
  on: BrokerGroup,
  { group, topic }: Settings,
  move: Move,
): Promise<QueuePosition[]> {
  const request = {
    greeting: on.greeting,
    group,
    topic,
    ...move,
    consumerId: "",
    requestId: errand.cluster.random.id(),
  };
  const { queues } = await errand.call(on, methods.reset, request);
  return queues.map(({ queueId, instance, offset }) => ({ topic, brokerName: on.name, queueId, instance, offset }));
}

/**
 * Resets only the queues that are past the target. Consuming only moves progress forward, so a queue that is past the
 * target when it is read is still past it when it is reset.
 */
async function rewind(errand: Errand, on: BrokerGroup, settings: Settings, move: Move): Promise<QueuePosition[]> {
  const { group, topic } = settings;
  const positions: QueuePosition[] = [];
  for (const { queueId, instance, consumerOffset } of await progressOn(errand, on, group, topic)) {
    if (queueId !== (move.queueId ?? queueId) || instance !== (move.instance ?? instance)) continue;
    const offset = await offsetAt(errand, on, topic, queueId, move.to);
    if (offset < consumerOffset) {
      const to: Position = { at: { $case: "offset", value: offset } };
      positions.push(...(await commit(errand, on, settings, { instance, queueId, to })));
    } else positions.push({ topic, brokerName: on.name, queueId, instance, offset: consumerOffset });
  }
  return positions;
}

/** The offset of the message at a position, or Infinity at the end of the queue. */
async function offsetAt(
  errand: Errand,
  on: BrokerGroup,
  topic: string,
  queueId: number,
  from: Position,
): Promise<number> {
  const request = { greeting: on.greeting, topic, queueId, from, maxMessages: 1, fromReplica: false };
  return (await errand.call(on, methods.read, request)).deliveries[0]?.firstOffset ?? Infinity;
}
