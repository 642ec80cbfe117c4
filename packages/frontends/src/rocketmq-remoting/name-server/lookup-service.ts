/** Answers for routes, clusters and lists of topics. Any account may ask, as over the name server's other protocols. */
import type { RouteTable } from "@ordomq/namesrv";
import { OrdoError, quoted } from "@ordomq/protocol";
import { type Command, encodeBody, FRAME_LIMITS, REQUEST, textField } from "@ordomq/rocketmq";
import type { Handler, Service } from "../handler.js";
import { brokerGroupsOf, listedBrokerData, masterAddressOf } from "./addresses.js";
import type { NameServerContext } from "./context.js";
import { AUTO_CREATE_TOPIC, replyTopicOf, RETRY_PREFIX, routeForGo, routeOf, TRACE_TOPIC } from "./topic-route.js";

/** This leaves room in a frame for the header. */
const MAX_BODY_BYTES = FRAME_LIMITS.bytes - 1024;

export function lookupService({ table, clock }: NameServerContext): Service {
  return {
    handlers: {
      [REQUEST.getRouteInfoByTopic]: lookup((request) => {
        const topic = textField(request, "topic");
        const route = routeOf(table, topic, clock.now());
        if (route !== null) return request.language === "GO" ? routeForGo(topic, route) : route;
        throw new OrdoError("TOPIC_NOT_FOUND", `no registered broker group has the topic ${quoted(topic)}`);
      }),
      [REQUEST.getBrokerClusterInfo]: lookup(() => clusterInfoOf(table)),
      [REQUEST.getAllTopicListFromNameServer]: lookup(() => topicListOf(table, table.topics())),
      [REQUEST.getTopicsByCluster]: lookup((request) =>
        topicListOf(table, topicsOfCluster(table, textField(request, "cluster"))),
      ),
      [REQUEST.getSystemTopicListFromNameServer]: lookup(() => {
        const groups = brokerGroupsOf(table);
        const replyTopics = new Set(groups.map(({ clusterName }) => replyTopicOf(clusterName)));
        // The client asks the broker at this address for further system topics.
        const brokerAddr = groups.map(masterAddressOf).find(Boolean);
        return { topicList: [AUTO_CREATE_TOPIC, TRACE_TOPIC, ...replyTopics], brokerAddr };
      }),
    },
  };
}

function topicsOfCluster(table: RouteTable, cluster: string): string[] {
  const groups = table.groups().filter(({ clusterName }) => clusterName === cluster);
  return [...new Set(groups.flatMap(({ brokerName }) => table.topicsOf(brokerName)))].toSorted();
}

function lookup(answer: (request: Command) => object): Handler {
  return {
    permissions: () => [],
    serve: ({ request }) => {
      const body = encodeBody(answer(request));
      if (body.length <= MAX_BODY_BYTES) return { body };
      throw new OrdoError("LIMIT_EXCEEDED", `the answer has ${body.length} bytes, which is more than a frame holds`);
    },
  };
}

function clusterInfoOf(table: RouteTable): object {
  const brokers = brokerGroupsOf(table)
    .map(listedBrokerData)
    .filter(({ brokerAddrs }) => Object.keys(brokerAddrs).length > 0);
  const clusterAddrTable = new Map<string, string[]>();
  for (const { cluster, brokerName } of brokers)
    clusterAddrTable.set(cluster, [...(clusterAddrTable.get(cluster) ?? []), brokerName]);
  return { brokerAddrTable: new Map(brokers.map((each) => [each.brokerName, each])), clusterAddrTable };
}

/** mqadmin finds the consumer groups by their retry topics. */
function topicListOf(table: RouteTable, topics: readonly string[]): object {
  const consumerGroups = new Set(topics.flatMap((topic) => table.consumerGroupsOf(topic)));
  return { topicList: [...topics, ...[...consumerGroups].toSorted().map((group) => RETRY_PREFIX + group)] };
}
