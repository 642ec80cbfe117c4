/** Builds the route of a topic as classic clients read it, both for stored topics and for those that RocketMQ implies. */
import type { ListedBrokerGroup, RouteTable } from "@ordomq/namesrv";
import { isDeadLetterTopic, PERM, planTopic, type Shard, type Topic } from "@ordomq/protocol";
import { type BrokerData, brokerGroupsOf, isUp, MASTER_ID, masterAddressOf, routedBrokerData } from "./addresses.js";

export const RETRY_PREFIX = "%RETRY%";
/** A producer that finds no route for its topic uses the route of this one. */
export const AUTO_CREATE_TOPIC = "TBW102";
export const TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC";

const READ_AND_WRITE = PERM.read + PERM.write;
const PERM_INHERIT = 1;
/** Nothing can listen on port 0, so a call to this address fails at once. */
const NO_ADDRESS = "127.0.0.1:0";

interface QueueData {
  readonly brokerName: string;
  readonly readQueueNums: number;
  readonly writeQueueNums: number;
  readonly perm: number;
  readonly topicSysFlag: 0;
}

export interface TopicRouteData {
  readonly queueDatas: readonly QueueData[];
  readonly brokerDatas: readonly BrokerData[];
  readonly filterServerTable: Record<string, never>;
  readonly orderTopicConf?: string;
}

/** One broker group's queues of a topic. */
interface Host extends Omit<Shard, "brokerName"> {
  readonly group: ListedBrokerGroup;
}

export function replyTopicOf(clusterName: string): string {
  return `${clusterName}_REPLY_TOPIC`;
}

/** Returns null if the topic has no route. */
export function routeOf(table: RouteTable, name: string, nowMs: number): TopicRouteData | null {
  if (name.startsWith(RETRY_PREFIX)) return oneQueueInEach(brokerGroupsOf(table), READ_AND_WRITE);
  if (isDeadLetterTopic(name)) return oneQueueInEach(brokerGroupsOf(table), PERM.read);
  if (name === AUTO_CREATE_TOPIC) return autoCreatedRoute(table, READ_AND_WRITE + PERM_INHERIT);
  const { topic, avoid } = table.route(name, nowMs);
  if (topic?.open === true) return storedRoute(table, topic, avoid);
  // The Go client sends its traces only to a topic that has a route of its own.
  if (name === TRACE_TOPIC) return autoCreatedRoute(table, READ_AND_WRITE);
  const replying = brokerGroupsOf(table).filter(({ clusterName }) => name === replyTopicOf(clusterName));
  return oneQueueInEach(replying, READ_AND_WRITE);
}

/**
 * The Go client ignores `orderTopicConf` up to its release 2.1.2, so the rest of its route must give the same queues. It
 * leaves out a broker group that has no id 0, and cuts the queues of TBW102 only if that has many read queues.
 */
export function routeForGo(name: string, route: TopicRouteData): TopicRouteData {
  if (route.orderTopicConf === undefined) return route;
  const { queueDatas, brokerDatas } = route;
  if (name === AUTO_CREATE_TOPIC)
    return { ...route, queueDatas: queueDatas.map((each) => ({ ...each, readQueueNums: 1 })) };
  const absent = queueDatas
    .filter(
      ({ brokerName, writeQueueNums }) =>
        writeQueueNums > 0 && !brokerDatas.some((each) => each.brokerName === brokerName),
    )
    .map(({ brokerName }) => ({
      cluster: brokerDatas[0]?.cluster ?? "",
      brokerName,
      brokerAddrs: { [MASTER_ID]: NO_ADDRESS },
    }));
  return { ...route, brokerDatas: [...brokerDatas, ...absent] };
}

/**
 * Given this, a client lists the write queues just as it says. Otherwise it leaves out a broker group that has no
 * id 0 or may not be written to, which would move a selector's keys. A topic's shards are sorted by name.
 */
export function orderTopicConfOf({ shards }: Topic): string {
  return shards.flatMap(({ brokerName, queues }) => (queues > 0 ? `${brokerName}:${queues}` : [])).join(";");
}

function oneQueueInEach(groups: readonly ListedBrokerGroup[], perm: number): TopicRouteData | null {
  return unorderedRoute(
    groups.map((group) => ({ group, queues: 1, readQueues: 1 })),
    perm,
    [],
  );
}

/**
 * The route that a topic will have once a send has created it. Clients would cut it to 4 queues but for its
 * `orderTopicConf`, and a selector's keys would then move when they next polled.
 */
function autoCreatedRoute(table: RouteTable, perm: number): TopicRouteData | null {
  const groups = brokerGroupsOf(table).filter(
    (group) => autoCreateQueuesOf(group) > 0 && masterAddressOf(group) !== undefined,
  );
  const shards = groups
    .filter(({ clusterName }) => clusterName === groups[0]?.clusterName)
    .map((group) => ({ brokerName: group.brokerName, queues: autoCreateQueuesOf(group) }));
  return shards.length === 0
    ? null
    : storedRoute(table, { ...planTopic(AUTO_CREATE_TOPIC, "strict", shards), perm }, []);
}

function storedRoute(table: RouteTable, topic: Topic, avoid: readonly string[]): TopicRouteData | null {
  const hosts = topic.shards.flatMap(({ brokerName, ...queues }) => {
    const group = table.brokerGroup(brokerName);
    return group === undefined ? [] : { group, ...queues };
  });
  if (topic.order !== "strict") return unorderedRoute(hosts, topic.perm, avoid);
  return {
    queueDatas: topic.shards.map((shard) => queueDataOf(shard, topic.perm)),
    brokerDatas: hosts.flatMap(({ group }) => routedBrokerData(group)),
    filterServerTable: {},
    orderTopicConf: orderTopicConfOf(topic),
  };
}

/** Producers are kept from broker groups that take no sends. If none takes any, a broker's error tells them why. */
function unorderedRoute(all: readonly Host[], perm: number, avoid: readonly string[]): TopicRouteData | null {
  const hosts = all.filter(({ group, readQueues }) => readQueues > 0 && masterAddressOf(group) !== undefined);
  if (hosts.length === 0) return null;
  const writable = hosts.filter(
    ({ group, queues }) => queues > 0 && isUp(group) && !group.writeProtected && !avoid.includes(group.brokerName),
  );
  return {
    queueDatas: hosts.map((host) =>
      queueDataOf(
        { ...host, brokerName: host.group.brokerName },
        writable.length === 0 || writable.includes(host) ? perm : perm & ~PERM.write,
      ),
    ),
    brokerDatas: hosts.flatMap(({ group }) => routedBrokerData(group)),
    filterServerTable: {},
  };
}

function queueDataOf({ brokerName, queues, readQueues }: Shard, perm: number): QueueData {
  return { brokerName, readQueueNums: readQueues, writeQueueNums: queues, perm, topicSysFlag: 0 };
}

/** The leader's conf decides whether a send creates a topic. */
function autoCreateQueuesOf({ nodes, lastLeaderId }: ListedBrokerGroup): number {
  return (nodes.find(({ nodeId }) => nodeId === lastLeaderId) ?? nodes[0])?.autoCreateQueues ?? 0;
}
