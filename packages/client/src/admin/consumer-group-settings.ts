/** The admin calls that create, configure and delete consumer groups. */
import { BrokerDefinition, OperatorDefinition, OrdoError } from "@ordomq/protocol";
import { beforeWriting, type Cluster, withWriteOutcome, writeToEach } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { type Placement, placementSchema, startCall } from "./admin-call.js";

/** A setting that is left out keeps its value. */
export interface UpdateGroupOptions extends Placement {
  group: string;
  /**
   * How often a failed message is retried before it becomes a dead letter. It overrides the consumers' own
   * `maxRetries`, and null removes the override.
   */
  maxRetries?: number | null | undefined;
  /**
   * If true, a consumer that is not orderly is refused. If false, a consumer that leaves `orderly` out is concurrent,
   * even on a strict topic.
   */
  orderly?: boolean | undefined;
  /** If false, a broadcasting consumer is refused. */
  broadcast?: boolean | undefined;
  /** If false, the consumer group's consumers stay connected but receive no messages. */
  enabled?: boolean | undefined;
}

/** A consumer group's settings on one broker group. */
export interface GroupSettingsInfo {
  group: string;
  brokerName: string;
  maxRetries: number | null;
  /** Null if it was never set, which is not the same as false. */
  orderly: boolean | null;
  broadcast: boolean;
  enabled: boolean;
}

export interface DeleteGroupOptions extends Placement {
  group: string;
  /**
   * Deletes the consumer group's progress as well as its settings. The consumer group must have no connected consumer.
   */
  removeOffsets?: boolean | undefined;
  /** Deletes only the consumer group's progress on this topic. */
  topic?: string | undefined;
}

const flag = z.boolean().optional();
const groupSchema = placementSchema.extend({ group: option.validName("group") });
const updateSchema = groupSchema.extend({
  maxRetries: option.retries.nullish(),
  orderly: flag,
  broadcast: flag,
  enabled: flag,
});
const deleteSchema = groupSchema.extend({ removeOffsets: flag, topic: option.validName("topic").optional() });

export function updateGroup(cluster: Cluster, options: UpdateGroupOptions): Promise<GroupSettingsInfo[]> {
  return withWriteOutcome(async () => {
    const [call, { group, maxRetries, orderly, broadcast, enabled, ...placement }] = startCall(
      cluster,
      "updateGroup",
      updateSchema,
      options,
    );
    const change = {
      group,
      maxRetries: maxRetries ?? undefined,
      clearMaxRetries: maxRetries === null,
      orderly,
      broadcast,
      enabled,
    };
    return writeToEach(`changing consumer group ${group}`, await call.brokerGroupsIn(placement), async (each) => {
      const { settings } = await call.callLeader(each, BrokerDefinition.methods.updateGroup, {
        header: each.header,
        settings: change,
      });
      return {
        group,
        brokerName: each.name,
        maxRetries: settings?.maxRetries ?? null,
        orderly: settings?.orderly ?? null,
        broadcast: settings?.broadcast ?? true,
        enabled: settings?.enabled ?? true,
      };
    });
  });
}

export function deleteGroup(cluster: Cluster, options: DeleteGroupOptions): Promise<{ brokerNames: string[] }> {
  return withWriteOutcome(async () => {
    const [call, { group, removeOffsets = false, topic = "", ...placement }] = startCall(
      cluster,
      "deleteGroup",
      deleteSchema,
      options,
    );
    const { removeGroup } = OperatorDefinition.methods;
    const deletion = { group, topic, progress: removeOffsets || topic !== "" };
    const answers = await beforeWriting(
      call.callEachLeader(await call.brokerGroupsIn(placement), removeGroup, (header) => ({
        header,
        deletion,
        dryRun: true,
      })),
    );
    const groups = answers.flatMap((answer) => (answer.known ? answer.group : []));
    if (groups.length === 0)
      throw new OrdoError(
        "GROUP_NOT_FOUND",
        `consumer group ${group} ${topic === "" ? "does not exist" : `has not consumed topic ${topic}`}`,
      );
    await writeToEach(`deleting consumer group ${group}`, groups, (each) =>
      call.callLeader(each, removeGroup, { header: each.header, deletion, dryRun: false }),
    );
    return { brokerNames: groups.map(({ name }) => name) };
  });
}
