/** The admin call that moves a consumer group's progress. */
import { type Cluster, resetProgress, withWriteOutcome } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { startCall } from "./admin-call.js";
import { type GroupOptions, groupSchema, type QueuePosition } from "./consumer-groups.js";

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

export function resetOffset(cluster: Cluster, options: ResetOptions): Promise<QueuePosition[]> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "resetOffset", schema, options);
    const to = option.exactPositionOf("resetOffset takes offset or to", settings.offset, settings.to);
    return resetProgress(call, { ...settings, to });
  });
}
