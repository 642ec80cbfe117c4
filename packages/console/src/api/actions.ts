/** This module lists the API calls that change the cluster. */
import type { RetentionOptions } from "@ordomq/client";
import { parseRetentionSize, parseRetentionTime } from "@ordomq/protocol";
import { z } from "zod";
import { apiCall, nonNegativeInt, text } from "./call.js";

const SEND_DEADLINE_MS = 10_000;

const order = z.enum(["strict", "normal"]);
const optional = text.optional();
/** The time and the size come as the user has typed them. */
const retention = { retentionTime: optional, retentionSize: optional, expireUnacknowledged: z.boolean().optional() };

function parseRetention(time: string | undefined, size: string | undefined): RetentionOptions {
  return {
    retentionMs: time === undefined ? undefined : parseRetentionTime(time.trim() || "default"),
    retentionBytes: size === undefined ? undefined : parseRetentionSize(size.trim() || "default"),
  };
}

/**
 * Each action is served as `POST /api/NAME`. The SDK validates the values, and the brokers check the user's
 * permissions.
 */
export const ACTIONS = {
  createTopic: apiCall(
    { topic: text, queues: nonNegativeInt, order, cluster: optional, ...retention },
    ({ client }, { retentionTime, retentionSize, ...options }) =>
      client.admin.createTopic({ ...options, ...parseRetention(retentionTime, retentionSize) }),
  ),
  updateTopic: apiCall(
    {
      topic: text,
      order: order.optional(),
      perm: z.literal([2, 4, 6]).optional(),
      writeQueues: nonNegativeInt.optional(),
      readQueues: nonNegativeInt.optional(),
      ...retention,
    },
    ({ client }, { retentionTime, retentionSize, ...options }) =>
      client.admin.updateTopic({ ...options, ...parseRetention(retentionTime, retentionSize) }),
  ),
  resizeTopic: apiCall({ topic: text, queues: nonNegativeInt }, ({ client }, options) =>
    client.admin.resizeTopic(options),
  ),
  deleteTopic: apiCall({ topic: text }, ({ client }, options) => client.admin.deleteTopic(options)),
  send: apiCall(
    { topic: text, body: text, orderKey: optional, tag: optional, keys: z.array(text).optional() },
    async ({ client }, message) => {
      const producer = client.producer({ deadlineMs: SEND_DEADLINE_MS });
      try {
        return await producer.send(message);
      } finally {
        await producer.close();
      }
    },
  ),
  reset: apiCall(
    { group: text, topic: text, to: z.union([z.enum(["first", "last"]), z.number()]) },
    ({ client }, options) => client.admin.resetOffset(options),
  ),
  deadLetter: apiCall(
    { group: text, topic: text, brokerName: text, instance: text, queueId: nonNegativeInt, offset: nonNegativeInt },
    ({ client }, options) => client.admin.deadLetter(options),
  ),
  redrive: apiCall({ group: text, topic: optional, messageId: optional }, ({ client }, options) =>
    client.admin.redrive(options),
  ),
  discardDeadLetters: apiCall({ group: text, topic: optional, messageId: optional }, ({ client }, options) =>
    client.admin.discardDeadLetters(options),
  ),
  transferLeader: apiCall({ brokerName: text, nodeId: text }, ({ client }, options) =>
    client.admin.transferLeader(options),
  ),
};
