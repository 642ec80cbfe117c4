/** Serves the calls that list connected clients, or pass a request on to one. */
import type { ForwardingBrokerApi } from "@ordomq/broker";
import { type ClientMember, type ConsumerConnection, type Filter, quoted, toOrdoError } from "@ordomq/protocol";
import { type Fields, RemotingError, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import type { RemotingContext } from "../context.js";
import { notConnected } from "../relay/client-relay.js";
import { type AdminCall, type AdminHandlers, groupOf, jsonReply } from "./calls.js";
import { messageAt } from "./look-ups.js";

const OTHER_BROKER_GROUP_TIMEOUT_MS = 1500;

export const CONNECTION_HANDLERS: AdminHandlers = {
  [REQUEST.getConsumerConnectionList]: { serve: consumerConnections },
  [REQUEST.getProducerConnectionList]: { serve: producerConnections },
  [REQUEST.getConsumerRunningInfo]: {
    serve: (context, call) =>
      callConsumer(context, call, { jstackEnable: call.request.fields.get("jstackEnable") ?? false }),
  },
  [REQUEST.consumeMessageDirectly]: { serve: consumeDirectly },
};

const STARTS = {
  from_first: "CONSUME_FROM_FIRST_OFFSET",
  from_last: "CONSUME_FROM_LAST_OFFSET",
  chosen_by_client: undefined,
};

interface Consumers {
  readonly members: readonly ClientMember[];
  readonly consumers: readonly ConsumerConnection[];
}

/** The tools ask one broker group at random, and a consumer of the SDK connects only to those that have its topic. */
async function consumerConnections({ cluster, clock }: RemotingContext, call: AdminCall): Promise<Reply> {
  const group = groupOf(call.request, "consumerGroup");
  const ask = async (api: ForwardingBrokerApi, deadlineAtMs: number): Promise<Consumers> => {
    const [{ members }, { consumers }] = await Promise.all([
      api.getMembers({ group }, deadlineAtMs).catch(noneInOldFormat),
      api.getConnections({ group }, deadlineAtMs),
    ]);
    return { members, consumers };
  };
  await cluster.refreshBrokerGroups();
  const answers = await Promise.all(
    cluster.knownBrokerGroups.map((api) =>
      api === cluster.ownBrokerGroup
        ? ask(api, call.deadlineAtMs)
        : ask(api, clock.now() + OTHER_BROKER_GROUP_TIMEOUT_MS).catch(() => ({ members: [], consumers: [] })),
    ),
  );
  const [members, consumers] = [answers.flatMap((each) => each.members), answers.flatMap((each) => each.consumers)];
  const connections = new Map<string, object>([
    ...consumers.map(({ consumerId }) => [consumerId, { clientId: consumerId, language: "OTHER" }] as const),
    ...members.map(
      ({ clientId, address, language, version }) =>
        [clientId, { clientId, clientAddr: address, language, version }] as const,
    ),
  ]);
  if (connections.size === 0)
    throw new RemotingError(RESPONSE.consumerNotOnline, `consumer group ${group} has no connected consumer`);
  const filters = [
    ...consumers.map(({ topic, options }) => ({ topic, filter: options?.filter })),
    ...members.flatMap(({ subscriptions }) => subscriptions),
  ];
  const [member] = members;
  const broadcasts = member?.broadcasting ?? consumers[0]?.options?.sharing === "broadcast";
  return jsonReply({
    connectionSet: [...connections.values()],
    subscriptionTable: new Map(filters.map(({ topic, filter }) => [topic, subscriptionOf(topic, filter)])),
    consumeType: member?.push === false ? "CONSUME_ACTIVELY" : "CONSUME_PASSIVELY",
    messageModel: broadcasts ? "BROADCASTING" : "CLUSTERING",
    consumeFromWhere: member && STARTS[member.start],
  });
}

/** A broker group that is still being upgraded has no classic consumers. */
function noneInOldFormat(error: unknown): Pick<Consumers, "members"> {
  if (toOrdoError(error).code === "UNSUPPORTED_VERSION") return { members: [] };
  throw error;
}

function subscriptionOf(topic: string, { tags, sql }: Filter = { tags: "", sql: "" }): object {
  if (sql !== "") return { topic, expressionType: "SQL92", subString: sql };
  const tagsSet = tags.split("||").flatMap((tag) => (["", "*"].includes(tag.trim()) ? [] : tag.trim()));
  return { topic, expressionType: "TAG", subString: tags || "*", tagsSet };
}

async function producerConnections({ cluster, relay }: RemotingContext, call: AdminCall): Promise<Reply> {
  const group = groupOf(call.request, "producerGroup");
  const [remoting, { producers }] = await Promise.all([
    relay.producers(group),
    cluster.ownBrokerGroup.getConnections({ group }, call.deadlineAtMs),
  ]);
  const connectionSet = [
    ...remoting.map(({ address, ...client }) => ({ ...client, clientAddr: address })),
    ...producers.flatMap(({ sessionId, instance }) =>
      sessionId === "" ? [] : { clientId: instance || sessionId, language: "OTHER" },
    ),
  ];
  if (connectionSet.length > 0) return jsonReply({ connectionSet });
  throw new RemotingError(RESPONSE.systemError, `producer group ${group} has no connected producer`);
}

async function consumeDirectly(context: RemotingContext, call: AdminCall): Promise<Reply> {
  const msgId = textField(call.request, "msgId");
  // An offset id ends with the physical offset.
  const [, hex] = /^(?:[\dA-F]{16}|[\dA-F]{40})([\dA-F]{16})$/i.exec(msgId) ?? [];
  if (hex === undefined) throw new RemotingError(RESPONSE.systemError, `${quoted(msgId)} is not an offset id`);
  const message = await messageAt(context, call, Number.parseInt(hex, 16));
  return callConsumer(context, call, { msgId, brokerName: context.config.brokerName }, Buffer.concat(message));
}

/** Only the named fields are passed on. The request also has the admin's signature, which the client could replay. */
async function callConsumer(
  { relay }: RemotingContext,
  { request }: AdminCall,
  fields: Fields,
  body?: Buffer,
): Promise<Reply> {
  const [consumerGroup, clientId] = [groupOf(request, "consumerGroup"), textField(request, "clientId")];
  const client = await relay.find({ clientId, consumerGroup, correlationId: "" });
  if (client === null) throw notConnected(clientId);
  return relay.call(client, {
    code: request.code,
    fields: { consumerGroup, clientId, ...fields },
    ...(body && { body }),
  });
}
