/** Translates between the SDK's retention options and the settings that a topic stores. */
import {
  BrokerDefinition,
  canonicalRetention,
  LIMITS,
  OrdoError,
  type Retention,
  RETENTION_FORMAT,
  type Topic,
} from "@ordomq/protocol";
import { type AdminCall, beforeWriting } from "@ordomq/routing";
import { z } from "zod";

/** How long a topic keeps its messages. The settings count for all its broker groups. */
export interface TopicRetention {
  /** The age at which a message expires. With null, which is the default, the broker's `fileReservedTime` counts. */
  retentionMs: number | "forever" | null;
  /** The oldest messages expire while a broker group has more bytes of the topic than this. Default null: no limit. */
  retentionBytes: number | null;
  /** Messages expire even if a consumer group has yet to acknowledge them. Default false. */
  expireUnacknowledged: boolean;
}

/** An option that is left out keeps its value, and null sets it back to its default. */
export type RetentionOptions = { [Name in keyof TopicRetention]?: TopicRetention[Name] | null | undefined };

const BAD_TIME = `expected a whole number of milliseconds from 1 to ${LIMITS.timeMs}, "forever", or null for the default`;
const BAD_SIZE = "expected a whole number of bytes from 1 on, or null for no limit";

export const retentionShape = {
  retentionMs: z
    .union([z.int(BAD_TIME).min(1, BAD_TIME).max(LIMITS.timeMs, BAD_TIME), z.literal("forever")], BAD_TIME)
    .nullish(),
  retentionBytes: z.int(BAD_SIZE).min(1, BAD_SIZE).nullish(),
  expireUnacknowledged: z.boolean().nullish(),
};

export function retentionOf(topic: Topic | undefined): TopicRetention {
  const { ms = null, forever = false, bytes = null, expireUnacknowledged = false } = topic?.retention ?? {};
  return { retentionMs: forever ? "forever" : ms, retentionBytes: bytes, expireUnacknowledged };
}

/** The topic's settings with the options applied, or undefined if the options name none, so that the brokers keep theirs. */
export function planRetention(before: Topic | undefined, options: RetentionOptions): Retention | undefined {
  if ([options.retentionMs, options.retentionBytes, options.expireUnacknowledged].every((each) => each === undefined))
    return undefined;
  const old = retentionOf(before);
  const {
    retentionMs = old.retentionMs,
    retentionBytes = old.retentionBytes,
    expireUnacknowledged = old.expireUnacknowledged,
  } = options;
  return {
    ms: typeof retentionMs === "number" ? retentionMs : undefined,
    forever: retentionMs === "forever",
    bytes: retentionBytes ?? undefined,
    expireUnacknowledged: expireUnacknowledged ?? false,
  };
}

/** Throws unless every host can store the topic's settings. A leader of release 0.1.0 would drop them without a word. */
export async function checkRetentionSupport(call: AdminCall, { name, shards, retention }: Topic): Promise<void> {
  if (canonicalRetention(retention) === undefined) return;
  const hosts = shards.map(({ brokerName }) => call.cluster.directory.group(brokerName));
  const answers = await beforeWriting(
    call.callEachLeader(hosts, BrokerDefinition.methods.getTopic, (header) => ({ header, topic: name })),
  );
  const behind = answers.find(({ logFormat }) => logFormat < RETENTION_FORMAT)?.group.name;
  if (behind === undefined) return;
  const problem = `the retention of topic ${name} needs log format ${RETENTION_FORMAT} on every member of ${behind}`;
  throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; start or upgrade them all, or raise their maxLogFormat`, {
    outcome: "refused",
  });
}
