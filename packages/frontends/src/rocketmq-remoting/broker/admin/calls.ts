/** What the handlers of administrators' calls share. */
import { ADMIN, type Permission } from "@ordomq/auth";
import { checkName, OrdoError } from "@ordomq/protocol";
import { type Command, encodeBody, FRAME_LIMITS, type Reply, textField } from "@ordomq/rocketmq";
import type { Call, Handler } from "../../handler.js";
import { retryGroupOf } from "../consuming/names.js";
import type { RemotingContext } from "../context.js";

/** RocketMQ's tools wait 5 s for a broker, and should learn the cause of a failure before that. */
export const TIMEOUT_MS = 4500;
const HEADER_ROOM_BYTES = 4096;

export interface AdminCall extends Call {
  readonly deadlineAtMs: number;
}

export interface AdminHandler {
  /** By default, the caller must be an admin. */
  readonly permissions?: (request: Command) => Permission[];
  readonly serve: (context: RemotingContext, call: AdminCall) => Promise<Reply> | Reply;
}

export type AdminHandlers = Readonly<Record<number, AdminHandler>>;

export function toHandler(context: RemotingContext, { permissions = () => [ADMIN], serve }: AdminHandler): Handler {
  return { permissions, serve: (call) => serve(context, { ...call, deadlineAtMs: context.clock.now() + TIMEOUT_MS }) };
}

/** The field `topic`. The name of a retry topic is as long as that of a consumer group. */
export function topicOf(request: Command): string {
  const topic = textField(request, "topic");
  const group = retryGroupOf(topic);
  checkName(group === null ? "topic" : "group", group ?? topic);
  return topic;
}

export function groupOf(request: Command, field: string): string {
  const group = textField(request, field);
  checkName("group", group);
  return group;
}

export function jsonReply(value: unknown): Reply {
  const body = encodeBody(value);
  if (body.length + HEADER_ROOM_BYTES <= FRAME_LIMITS.bytes) return { body };
  throw new OrdoError(
    "LIMIT_EXCEEDED",
    `the answer takes ${body.length} bytes, more than a frame holds; use ordo admin`,
  );
}

/** RocketMQ's form of a table by queue. */
export function byQueue<Row extends { topic: string; brokerName: string; queueId: number }>(
  rows: readonly Row[],
  valueOf: (row: Row) => unknown,
): Map<object, unknown> {
  return new Map(
    rows.map((row) => [{ brokerName: row.brokerName, queueId: row.queueId, topic: row.topic }, valueOf(row)]),
  );
}
