/** Serves the calls about who a client is: heartbeats, leaving, the list of members, and the check of a filter. */
import { compileFilter } from "@ordomq/protocol";
import { encodeBody, parseBody, RemotingError, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import { z } from "zod";
import type { Call, Service } from "../../handler.js";
import type { ConsumingContext } from "./consuming-context.js";
import { answerWithin, HOLD_MS, PATIENCE_MS } from "./deadlines.js";
import { type ConsumerData, heartbeatSchema, subscriptionSchema } from "./heartbeat-body.js";
import { toConsume, toJoin } from "./names.js";
import type { Session } from "./sessions.js";

const checkSchema = z.object({ subscriptionData: subscriptionSchema });

export function heartbeatHandlers(context: ConsumingContext): Service["handlers"] {
  return {
    [REQUEST.heartbeat]: { permissions: () => [], serve: (call) => heartbeat(context, call) },
    [REQUEST.unregisterClient]: {
      permissions: (request) => {
        const group = textField(request, "consumerGroup", "");
        return group === "" ? [] : [toJoin(group)];
      },
      serve: (call) => unregister(context, call),
    },
    [REQUEST.getConsumerListByGroup]: {
      permissions: (request) => [toJoin(textField(request, "consumerGroup"))],
      serve: (call) => listMembers(context, call),
      // Go reads any reply as a list, and gives up its queues if it is not in it.
      misreadsErrors: ({ language }) => language === "GO",
    },
    [REQUEST.checkClientConfig]: {
      permissions: () => [],
      serve: ({ request }) => {
        compileFilter(parseBody(checkSchema, request.body).subscriptionData.filter);
        return {};
      },
    },
  };
}

/** A consumer that is refused keeps none of the client's other consumers and producers out. */
async function heartbeat(context: ConsumingContext, call: Call): Promise<Reply> {
  const { clients, clock, membership, sessions } = context;
  const { clientID, producerDataSet, consumerDataSet, withoutSub } = parseBody(heartbeatSchema, call.request.body);
  // The client's next heartbeat is then a whole one.
  if (withoutSub) return { fields: { IS_SUB_CHANGE: true } };
  const session = sessions.of(call);
  const { client } = session;
  const listed = new Set(consumerDataSet.map(({ group }) => group));
  for (const [group, clientId] of session.joined) {
    if (listed.has(group) && clientId === clientID) continue;
    session.unfollow(group);
    membership.detach(session, group);
  }
  client.clientId = clientID;
  client.producerGroups.clear();
  for (const { groupName } of producerDataSet) client.producerGroups.add(groupName);
  client.consumerGroups.clear();
  const joins = context.watcher.during(session, () =>
    Promise.all(consumerDataSet.map((consumer) => join(context, session, consumer))),
  );
  clients.notifyHeartbeat(client);
  const problems = await answerWithin(clock, PATIENCE_MS.other, joins);
  return { remark: problems.flat()[0] };
}

async function join(
  { membership, watcher }: ConsumingContext,
  session: Session,
  consumer: ConsumerData,
): Promise<string[]> {
  const { group, subscriptions } = consumer;
  const { principal, consumerGroups } = session.client;
  principal.check([toJoin(group), ...subscriptions.flatMap(({ topic }) => toConsume(group, topic))]);
  watcher.follow(session, group);
  consumerGroups.add(group);
  return membership.join(session, consumer);
}

async function unregister({ clients, clock, membership, sessions }: ConsumingContext, call: Call): Promise<Reply> {
  const { request } = call;
  const session = sessions.of(call);
  const group = textField(request, "consumerGroup", "");
  session.client.producerGroups.delete(textField(request, "producerGroup", ""));
  session.client.consumerGroups.delete(group);
  clients.notifyHeartbeat(session.client);
  if (group === "") return {};
  const left = membership.leave(group, textField(request, "clientID")).then(() => ({}));
  session.joined.delete(group);
  session.unfollow(group);
  return answerWithin(clock, PATIENCE_MS.other, left);
}

/** The list is always the leader's. A client keeps its queues after an error, and gives them up after an empty list. */
async function listMembers({ clock, cluster }: ConsumingContext, { request }: Call): Promise<Reply> {
  const group = textField(request, "consumerGroup");
  const asked = cluster.ownBrokerGroup.getMembers({ group }, clock.now() + HOLD_MS);
  const { members } = await answerWithin(clock, PATIENCE_MS.other, asked);
  // The queues that fell to a broadcasting member would never be committed.
  const consumerIdList = members.flatMap(({ clientId, broadcasting }) => (broadcasting ? [] : clientId));
  if (consumerIdList.length > 0) return { body: encodeBody({ consumerIdList }) };
  throw new RemotingError(RESPONSE.systemError, `consumer group ${group} has no members`);
}
