/** The options that all admin calls share. */
import { AdminCall, type Cluster } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";

export interface CallOptions {
  /** How long the call may take, retries included. Default 30,000. */
  deadlineMs?: number | undefined;
}

/** Selects the broker groups that a call applies to. */
export interface Placement extends CallOptions {
  /** Every broker group of the cluster with this name. */
  cluster?: string | undefined;
  /** Only these broker groups. */
  brokerNames?: readonly string[] | undefined;
}

export const callSchema = z.strictObject({ deadlineMs: option.deadlineMs });
export const placementSchema = callSchema.extend({
  cluster: z.string().optional(),
  brokerNames: z.array(z.string()).min(1).optional(),
});

/** Checks a call's options, and starts its deadline. */
export function startCall<T extends { deadlineMs: number }>(
  cluster: Cluster,
  what: string,
  schema: z.ZodType<T>,
  options: unknown,
): [AdminCall, T] {
  const settings = option.parseOptions(what, schema, options);
  return [new AdminCall(cluster, settings.deadlineMs), settings];
}
