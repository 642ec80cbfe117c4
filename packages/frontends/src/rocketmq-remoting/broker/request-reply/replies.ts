/** Passes a responder's reply on to the requester, wherever that is connected. A reply is not stored. */
import { type Permission, topicPermission } from "@ordomq/auth";
import { bodyTooLarge, invalid, LIMITS, quoted } from "@ordomq/protocol";
import { encodeProperties, RemotingError, type Reply, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import type { Call, Handler, Service } from "../../handler.js";
import { AUTO_CREATE_TOPIC, replyTopicOf } from "../../name-server/topic-route.js";
import type { RemotingContext } from "../context.js";
import { MAX_BODY_BYTES } from "../messages/topic-messages.js";
import { notConnected } from "../relay/client-relay.js";
import { readSend } from "../sending/send-request.js";

export function replyService(context: RemotingContext): Service {
  const handler: Handler = { permissions: () => [], serve: (call) => pushReply(context, call) };
  return { handlers: { [REQUEST.sendReplyMessage]: handler, [REQUEST.sendReplyMessageV2]: handler } };
}

async function pushReply({ clock, config, messages, relay }: RemotingContext, call: Call): Promise<Reply> {
  const { request, connection, principal } = call;
  const { topic, producerGroup, queueId, sysFlag, flag, bornAtMs, properties } = readSend(request);
  if (topic !== replyTopicOf(config.clusterName))
    throw invalid(`a reply goes to topic ${replyTopicOf(config.clusterName)}, not ${quoted(topic)}`);
  const maxBodyBytes = Math.min(config.maxBodyBytes, MAX_BODY_BYTES);
  if (request.body.length > maxBodyBytes) throw bodyTooLarge(request.body.length, maxBodyBytes);
  if (Buffer.byteLength(encodeProperties(properties)) > LIMITS.propertiesBytes)
    throw new RemotingError(RESPONSE.messageIllegal, `the properties take over ${LIMITS.propertiesBytes} bytes`);
  const [clientId, correlationId] = [properties.get("REPLY_TO_CLIENT"), properties.get("CORRELATION_ID")];
  if (!clientId || !correlationId) throw invalid("a reply needs the properties REPLY_TO_CLIENT and CORRELATION_ID");

  const requester = await relay.find({ clientId, correlationId, consumerGroup: "" });
  if (requester === null) throw notConnected(clientId);
  // Whoever may read a request may answer it. A reply to a request that no node knows needs a permission of its own.
  const toAnyone: Permission = topicPermission(topic, "PUB");
  const { requestTopic } = requester;
  principal.check([
    requestTopic === "" || principal.allows(toAnyone) ? toAnyone : topicPermission(requestTopic, "SUB"),
  ]);

  const nowMs = Math.floor(clock.wallNow());
  const { address, port } = await messages.storeHost();
  const fields = {
    producerGroup,
    // Java requires these two, and does not read them.
    defaultTopic: AUTO_CREATE_TOPIC,
    defaultTopicQueueNums: 1,
    queueId,
    sysFlag,
    flag,
    bornTimestamp: bornAtMs,
    topic,
    properties: encodeProperties(properties.set("PUSH_REPLY_TIME", String(nowMs))),
    reconsumeTimes: 0,
    bornHost: connection.peer,
    storeHost: `${address.join(".")}:${port}`,
    storeTimestamp: nowMs,
  };
  const answer = await relay.call(requester, { code: REQUEST.pushReplyMessageToClient, fields, body: request.body });
  if (answer.code !== RESPONSE.success)
    throw new RemotingError(
      RESPONSE.systemError,
      `client ${quoted(clientId)} has refused the reply: ${quoted(answer.remark)}`,
    );
  return { fields: { msgId: "0", queueId, queueOffset: 0 } };
}
