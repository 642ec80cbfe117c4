/** The body of a heartbeat, in which a client lists all its producer groups and consumer groups. */
import { type ClientStart, type Filter, invalid, LIMITS, quoted, type TopicFilter } from "@ordomq/protocol";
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

export const subscriptionSchema: z.ZodType<TopicFilter> = z
  .object({
    topic: z.string(),
    subString: z.string().nullish(),
    expressionType: z.string().nullish(),
    // C++ sends it as text.
    subVersion: z.coerce.number().default(0),
  })
  .transform(({ topic, subString, expressionType, subVersion }) => ({
    topic,
    filter: filterOf(expressionType, subString),
    version: filterVersionOf(subVersion),
  }));

export interface ConsumerData {
  readonly group: string;
  readonly broadcasting: boolean;
  /** False for a pull consumer, whose pulls carry their own filters. */
  readonly push: boolean;
  /** Where the consumer starts in a queue that has no committed offset. */
  readonly start: ClientStart;
  readonly subscriptions: readonly TopicFilter[];
}

/** A heartbeat does not say from which time a consumer starts. */
const STARTS = new Map<unknown, ClientStart>([
  ["CONSUME_FROM_FIRST_OFFSET", "from_first"],
  [4, "from_first"],
  ["CONSUME_FROM_TIMESTAMP", "chosen_by_client"],
  [5, "chosen_by_client"],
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
    start: STARTS.get(data.consumeFromWhere) ?? "from_last",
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
  if (type === "SQL92") return { tags: "", sql: expression ?? "" };
  if (!type || type === "TAG") return { tags: expression ?? "", sql: "" };
  throw invalid(`a filter is of the type TAG or SQL92, not ${quoted(type)}`);
}

/** A version is the time at which the client set the filter. Go counts nanoseconds, and the others milliseconds. */
export function filterVersionOf(subVersion: number): number {
  return Math.max(0, Math.min(LIMITS.timeMs, Math.floor(subVersion > LIMITS.timeMs ? subVersion / 1e6 : subVersion)));
}
