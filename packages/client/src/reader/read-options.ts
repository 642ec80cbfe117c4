/** The options of `client.readTopic`, and their validation. */
import { compileFilter, type Filter, type OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import { consumerSchema, type TopicFilter } from "../consumer/options.js";
import { parseOptions, type Place, place, validName } from "../options.js";

export interface ReadTopicOptions extends TopicFilter {
  topic: string;
  /** Where the reader starts. Default `"first"`. */
  from?: Place | undefined;
  /** The `cursor` of an earlier reader of the topic, to go on where that one was. It counts in place of `from`. */
  cursor?: string | undefined;
  /** If false, the reader ends at the end that the topic had when it began. Default true. */
  follow?: boolean | undefined;
  /** Ends the reader. */
  signal?: AbortSignal | undefined;
  /**
   * If retention deletes messages before the reader reaches them, it throws `MESSAGES_EXPIRED`. With this option it
   * passes that error to `onError`, and goes on.
   */
  skipExpired?: boolean | undefined;
  /**
   * How long a broker group may fail to answer. After that, a reader that is starting or does not follow throws
   * `DEADLINE_EXCEEDED`. One that follows passes the error to `onError`, and keeps trying. Default 30,000.
   */
  deadlineMs?: number | undefined;
  /** Called with errors that the reader recovers from by itself. By default each becomes a process warning. */
  onError?: ((error: OrdoError) => void) | undefined;
}

const schema = consumerSchema.pick({ tags: true, sql: true, deadlineMs: true, onError: true }).extend({
  topic: validName("topic"),
  from: place.default("first"),
  cursor: z.string().optional(),
  follow: z.boolean().default(true),
  signal: z.instanceof(AbortSignal).optional(),
  skipExpired: z.boolean().default(false),
});

export type ReadSettings = z.infer<typeof schema> & { readonly filter: Filter };

export function readSettingsOf(options: ReadTopicOptions): ReadSettings {
  const settings = parseOptions("readTopic", schema, options);
  const filter = { tags: settings.tags ?? "", sql: settings.sql ?? "" };
  compileFilter(filter);
  return { ...settings, filter };
}
