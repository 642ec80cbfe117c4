import { BrokerDefinition, type NodeStatus, type Router } from "@ordomq/protocol";
import type { Context } from "../context.js";
import { ConsumerStream } from "../delivery/consumer-stream.js";
import type { Dispatcher } from "../delivery/dispatcher.js";
import { subscribe } from "../delivery/subscribe.js";
import type { ProducerSessions } from "./producer-sessions.js";
import { ProducerStream } from "./producer-stream.js";
import { notLeader, type Tenure } from "./tenure.js";
import { createTopic, getTopic } from "./topic-admin.js";

/** What exists only while this node serves as leader. */
export interface Office {
  readonly tenure: Tenure;
  readonly producers: ProducerSessions;
  readonly dispatcher: Dispatcher;
}

export interface ServingNode {
  readonly status: NodeStatus;
  readonly office: Office | null;
}

export function serveClients(router: Router, context: Context, node: ServingNode): void {
  const { methods } = BrokerDefinition;
  const office = (): Office => {
    if (node.office === null) throw notLeader();
    return node.office;
  };
  router.unary(methods.getStatus, () => node.status);
  router.unary(methods.getTopic, (request) => getTopic(office().tenure, context.config, request));
  router.unary(methods.createTopic, (request) => createTopic(office().tenure, context.config, request));
  router.unary(methods.awaitTopic, async (request) => {
    await subscribe(office().tenure, context.config, { ...request, start: "first" });
    return {};
  });
  router.stream(methods.produce, (stream) => new ProducerStream(context, office().tenure, office().producers, stream));
  router.stream(methods.consume, (stream) => new ConsumerStream(context, office().tenure, office().dispatcher, stream));
}
