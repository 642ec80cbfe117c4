/** Serves the calls in which a client says what it is: heartbeats, leaving, and the check of a filter. */
import { compileFilter } from "@ordomq/protocol";
import { parseBody, type Reply, REQUEST, textField } from "@ordomq/rocketmq";
import { z } from "zod";
import type { Call, Service } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { heartbeatSchema, subscriptionSchema } from "./heartbeat-body.js";
import { toConsume, toJoin } from "./names.js";

const checkSchema = z.object({ subscriptionData: subscriptionSchema });

export function heartbeatService(context: RemotingContext): Service {
  return {
    handlers: {
      [REQUEST.heartbeat]: { permissions: () => [], serve: (call) => heartbeat(context, call) },
      [REQUEST.unregisterClient]: { permissions: () => [], serve: (call) => unregister(context, call) },
      [REQUEST.checkClientConfig]: {
        permissions: () => [],
        serve: ({ request }) => {
          compileFilter(parseBody(checkSchema, request.body).subscriptionData.filter);
          return {};
        },
      },
    },
  };
}

function heartbeat({ clients }: RemotingContext, call: Call): Reply {
  const { clientID, producerDataSet, consumerDataSet } = parseBody(heartbeatSchema, call.request.body);
  const client = clients.of(call);
  client.clientId = clientID;
  client.producerGroups.clear();
  for (const { groupName } of producerDataSet) client.producerGroups.add(groupName);
  client.consumerGroups.clear();
  try {
    for (const { group, subscriptions } of consumerDataSet) {
      call.principal.check([toJoin(group), ...subscriptions.flatMap(({ topic }) => toConsume(group, topic))]);
      client.consumerGroups.add(group);
    }
  } finally {
    clients.notifyHeartbeat(client);
  }
  return {};
}

function unregister({ clients }: RemotingContext, call: Call): Reply {
  const client = clients.of(call);
  client.producerGroups.delete(textField(call.request, "producerGroup", ""));
  client.consumerGroups.delete(textField(call.request, "consumerGroup", ""));
  clients.notifyHeartbeat(client);
  return {};
}
