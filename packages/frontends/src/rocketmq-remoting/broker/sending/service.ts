/** Serves the producers among RocketMQ's classic clients: sends, transactions and recalls. */
import { topicPermission } from "@ordomq/auth";
import { REQUEST, textField } from "@ordomq/rocketmq";
import type { Handler, Service } from "../../handler.js";
import { retryGroupOf } from "../consuming/names.js";
import { sendToRetryTopic } from "../consuming/send-back.js";
import type { RemotingContext } from "../context.js";
import { recall } from "./recall.js";
import { readSend, retryCountsOf, topicOfSend } from "./send-request.js";
import { Sends } from "./sends.js";
import { TransactionChecks } from "./transaction-checks.js";
import { toDecide, Transactions } from "./transactions.js";

export function sendingService(context: RemotingContext): Service {
  const transactions = new Transactions(context);
  const checks = new TransactionChecks(context, transactions);
  const sends = new Sends(context, transactions, checks);
  const sendHandler: Handler = {
    permissions: (request) => {
      const topic = topicOfSend(request);
      // A consumer sends to its retry topic, under permissions that only the message tells.
      return retryGroupOf(topic) === null ? [topicPermission(topic, "PUB")] : [];
    },
    serve: (call) => {
      const send = readSend(call.request);
      if (retryGroupOf(send.topic) === null) return sends.serve(call, send);
      return sendToRetryTopic(context, call, { ...send, ...retryCountsOf(call.request) });
    },
  };
  return {
    handlers: {
      [REQUEST.sendMessage]: sendHandler,
      [REQUEST.sendMessageV2]: sendHandler,
      [REQUEST.sendBatchMessage]: sendHandler,
      [REQUEST.endTransaction]: {
        permissions: (request) => [toDecide(textField(request, "producerGroup"))],
        serve: (call) => transactions.end(call),
      },
      [REQUEST.recallMessage]: {
        permissions: (request) => [topicPermission(textField(request, "topic"), "PUB")],
        serve: ({ request }) => recall(context, request),
      },
    },
    close: () => checks.close(),
  };
}
