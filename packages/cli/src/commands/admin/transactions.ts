/** This module runs the admin commands that list, commit and roll back transactions that no producer decides. */
import type { Client } from "@ordomq/client";
import { showReceipts } from "./message-table.js";
import { type AdminOptions, deadlineOf } from "./options.js";
import { type CommandOutput, formatTime, table } from "./output.js";

export interface ListOptions extends AdminOptions {
  readonly topic?: string;
  readonly producerGroup?: string;
  readonly max: number;
}

export interface DecisionOptions extends AdminOptions {
  readonly topic: string;
  readonly msgId: string;
}

export async function undecidedTransactions({ admin }: Client, options: ListOptions): Promise<CommandOutput> {
  const { topic, producerGroup: group, max } = options;
  const result = await admin.undecidedTransactions({ topic, group, max, ...deadlineOf(options) });
  const text = table(result, {
    TOPIC: (row) => row.topic,
    "MESSAGE ID": (row) => row.messageId,
    "PRODUCER GROUP": (row) => row.group,
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    STORED: (row) => formatTime(row.storedAtMs),
    CHECKS: (row) => row.checks,
    REASON: (row) => row.reason,
  });
  return {
    result,
    text,
    notes: result.length === max ? ["There may be more; decide these, or narrow it with -t or -g."] : [],
  };
}

export async function commitTransaction({ admin }: Client, options: DecisionOptions): Promise<CommandOutput> {
  const result = await admin.commitTransaction({
    topic: options.topic,
    messageId: options.msgId,
    ...deadlineOf(options),
  });
  return { ...showReceipts([result]), result };
}

export async function rollbackTransaction({ admin }: Client, options: DecisionOptions): Promise<CommandOutput> {
  const result = { topic: options.topic, messageId: options.msgId };
  await admin.rollbackTransaction({ ...result, ...deadlineOf(options) });
  return { result, text: table([result], { TOPIC: (row) => row.topic, "ROLLED BACK": (row) => row.messageId }) };
}
