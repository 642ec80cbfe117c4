/**
 * Handles QueryRoute and QueryAssignment.
 *
 * A route's queues only say where to call: as a rule there is one for each broker group, with every member as its
 * address. The server picks the real queues, and any member serves any call, so a route stays right through every
 * failover.
 */
import { isIPv4 } from "node:net";
import { OrdoError, PERM, type Shard, type Topic } from "@ordomq/protocol";
import { parseAddress } from "@ordomq/transport";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { assignmentTargets, type ClientTraits, type Member, needsProbe, routeTargets } from "./endpoints.js";
import {
  type MessageQueue,
  MessageType,
  Permission,
  type QueryAssignmentRequest,
  type QueryAssignmentResponse,
  type QueryRouteRequest,
  type QueryRouteResponse,
  type Resource,
} from "./schema.js";
import { OK } from "./status.js";

const MESSAGE_TYPES = [MessageType.NORMAL, MessageType.FIFO, MessageType.DELAY, MessageType.TRANSACTION];

export async function queryRoute(
  context: GatewayContext,
  caller: Caller,
  { topic }: QueryRouteRequest,
): Promise<QueryRouteResponse> {
  return { status: OK, messageQueues: await queuesOf(context, caller, topic, routeTargets) };
}

/**
 * The Node client asks three times for a route that is refused, and then reports a routing error. It reports wrong
 * credentials as such only if they are refused on its telemetry stream. So this route leads it on to that stream. The
 * route only echoes the request, and reveals nothing about the cluster.
 */
export function routeToTelemetry({ topic, endpoints }: QueryRouteRequest): QueryRouteResponse {
  const broker = { name: "", id: 0, endpoints };
  const queue = { topic, id: 0, permission: Permission.READ_WRITE, broker, acceptMessageTypes: MESSAGE_TYPES };
  return { status: OK, messageQueues: [queue] };
}

/** Every consumer is assigned every broker group. The leaders keep order by choosing which messages they deliver. */
export async function queryAssignment(
  context: GatewayContext,
  caller: Caller,
  { topic, group }: QueryAssignmentRequest,
): Promise<QueryAssignmentResponse> {
  caller.group(group);
  const queues = await queuesOf(context, caller, topic, assignmentTargets);
  const readable = queues.filter(
    ({ permission }) => permission === Permission.READ_WRITE || permission === Permission.READ,
  );
  return { status: OK, assignments: readable.map((messageQueue) => ({ messageQueue })) };
}

async function queuesOf(
  context: GatewayContext,
  caller: Caller,
  resource: Resource | undefined,
  targetsOf: typeof routeTargets,
): Promise<MessageQueue[]> {
  const topic = await context.cluster.freshTopic(caller.topic(resource), caller.deadlineAtMs);
  const { dialect, language, secure } = caller;
  const client = {
    dialect,
    language,
    secure,
    clientId: caller.header("x-mq-client-id"),
    certificate: context.certificate,
  };
  const queuesAt = async (shard: Shard): Promise<MessageQueue[]> => {
    const members = await membersOf(context, client, shard.brokerName);
    if (members.length === 0) return [];
    return targetsOf(client, members).map(({ id, endpoints, standby }) => ({
      topic: resource,
      id,
      permission: standby ? Permission.NONE : permissionOf(topic, shard),
      broker: { name: shard.brokerName, id: 0, endpoints },
      acceptMessageTypes: MESSAGE_TYPES,
    }));
  };
  const queues = (await Promise.all(topic.shards.map(queuesAt))).flat();
  if (queues.length > 0) return queues;
  throw new OrdoError("UNAVAILABLE", `no broker group of topic ${topic.name} has a known address`);
}

function permissionOf({ perm }: Topic, { queues, readQueues }: Shard): Permission {
  const writable = (perm & PERM.write) !== 0 && queues > 0;
  if ((perm & PERM.read) !== 0 && readQueues > 0) return writable ? Permission.READ_WRITE : Permission.READ;
  return writable ? Permission.WRITE : Permission.NONE;
}

async function membersOf(context: GatewayContext, client: ClientTraits, brokerName: string): Promise<Member[]> {
  const { config, cluster, resolver, probe } = context;
  const group = await cluster.brokerGroup(brokerName).catch(() => null);
  if (group === null) return [];
  const probing = needsProbe(client) ? probe.downIn(group) : null;
  const resolve = async (address: string): Promise<Member[]> => {
    const { host, port } = parseAddress(address);
    const ip = await resolver.ipOf(host);
    const down = (await probing)?.has(address) ?? false;
    return ip === null ? [] : [{ host: ip, port, down, local: address === config.advertisedAddress }];
  };
  const found = (await Promise.all(group.memberAddresses().map(resolve))).flat();
  const v4 = found.some(({ host }) => isIPv4(host));
  return found.filter(({ host }) => isIPv4(host) === v4);
}
