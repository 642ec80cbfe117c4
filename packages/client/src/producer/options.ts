/** The options of a producer, and their validation. */
import { checkInstance, checkName, invalid, type OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { ErrorReporter } from "../error-reporter.js";
import * as option from "../options.js";
import type { TransactionChecker } from "./transactions.js";

export interface ProducerOptions {
  /** The producer group. The brokers may ask any of its producers to check a transaction that another one began. */
  group?: string;
  /** This producer's name in `admin.connections`. */
  instance?: string;
  /**
   * The brokers call this for the producer group's transactions that stay undecided. `prepare` requires it, and it
   * requires `group`. With it, the producer stays connected to every broker group.
   */
  checkTransaction?: TransactionChecker;
  /**
   * Called when a transaction check fails, or its verdict comes too late. By default each such error becomes a process
   * warning.
   */
  onError?: (error: OrdoError) => void;
  /**
   * With `"strict"`, the producer refuses to send to a topic that is not strictly ordered, and refuses a message with
   * neither `orderKey` nor `queueId`.
   */
  order?: "strict";
  /** How long a send may take, retries included. Default 30,000. */
  deadlineMs?: number;
  /**
   * The most memory that unacknowledged sends may take. Further sends are refused with `BUFFER_FULL`. Default 512 MiB.
   */
  maxBufferedBytes?: number;
}

const optionsSchema = z.strictObject({
  group: z.string().optional(),
  instance: z.string().optional(),
  checkTransaction: option.callback<TransactionChecker>().optional(),
  onError: option.callback<ErrorReporter>().optional(),
  order: z.literal("strict").optional(),
  deadlineMs: option.deadlineMs,
  maxBufferedBytes: z
    .number()
    .min(1024)
    .default(512 * 1024 * 1024),
});

/** Fills in the defaults, or throws `INVALID_ARGUMENT`. */
export function parseProducerOptions(options: ProducerOptions): z.infer<typeof optionsSchema> {
  const settings = option.parseOptions("a producer", optionsSchema, options);
  const { group, instance, checkTransaction } = settings;
  if (group !== undefined) checkName("group", group);
  else if (checkTransaction !== undefined)
    throw invalid("a producer with checkTransaction needs a producer group; set group");
  if (instance !== undefined) checkInstance(instance);
  return settings;
}
