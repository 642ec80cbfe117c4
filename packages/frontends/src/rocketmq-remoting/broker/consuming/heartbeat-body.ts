/** The body of a heartbeat, in which a client lists all its producer groups and consumer groups. */
import type { Filter } from "@ordomq/protocol";
import { z } from "zod";

const MAX = { groups: 1000, subscriptions: 1000, nameLength: 255 } as const;

/** C++ writes an empty list as null. */
function listOf<T>(item: z.ZodType<T>, most: number): z.ZodType<T[]> {
  return z
    .array(item)
    .max(most)
    .nullish()
    .transform((items) => items ?? []);
}

/** True for this constant of an enum, which C++ sends as its number. */
function isConstant(name: string, ordinal: number): z.ZodType<boolean> {
  return z
    .union([z.string(), z.number()])
    .nullish()
    .transform((value) => value === name || value === ordinal);
}

export const clientIdSchema: z.ZodType<string> = z.string().min(1).max(MAX.nameLength);

export interface Subscription {
  readonly topic: string;
  readonly filter: Filter;
}

export const subscriptionSchema: z.ZodType<Subscription> = z
  .object({ topic: z.string(), subString: z.string().nullish(), expressionType: z.string().nullish() })
  .transform(({ topic, subString, expressionType }) => ({ topic, filter: filterOf(expressionType, subString) }));

export interface ConsumerData {
  readonly group: string;
  readonly broadcasting: boolean;
  /** False for a pull consumer, whose pulls carry their own filters. */
  readonly push: boolean;
  /** Where the consumer starts in a queue that has no committed offset. */
  readonly from: "first" | "last" | "timestamp";
  readonly subscriptions: readonly Subscription[];
}

const STARTS = new Map<unknown, ConsumerData["from"]>([
  ["CONSUME_FROM_FIRST_OFFSET", "first"],
  [4, "first"],
  ["CONSUME_FROM_TIMESTAMP", "timestamp"],
  [5, "timestamp"],
]);

const consumerSchema: z.ZodType<ConsumerData> = z
  .object({
    groupName: z.string(),
    messageModel: isConstant("BROADCASTING", 0),
    consumeType: isConstant("CONSUME_PASSIVELY", 1),
    consumeFromWhere: z.unknown().optional(),
    subscriptionDataSet: listOf(subscriptionSchema, MAX.subscriptions),
  })
  .transform((data) => ({
    group: data.groupName,
    broadcasting: data.messageModel,
    push: data.consumeType,
    from: STARTS.get(data.consumeFromWhere) ?? "last",
    subscriptions: data.subscriptionDataSet,
  }));

export interface Heartbeat {
  readonly clientID: string;
  readonly producerDataSet: readonly { readonly groupName: string }[];
  readonly consumerDataSet: readonly ConsumerData[];
  /** A 5.x client leaves out its subscriptions if a RocketMQ broker at this address has told it that it may. */
  readonly withoutSub?: boolean | undefined;
}

export const heartbeatSchema: z.ZodType<Heartbeat> = z.object({
  clientID: clientIdSchema,
  producerDataSet: listOf(z.object({ groupName: z.string().max(MAX.nameLength) }), MAX.groups),
  consumerDataSet: listOf(consumerSchema, MAX.groups),
  withoutSub: z.boolean().optional(),
});

export function filterOf(type: string | null | undefined, expression: string | null | undefined): Filter {
  return type === "SQL92" ? { tags: "", sql: expression ?? "" } : { tags: expression ?? "", sql: "" };
}
