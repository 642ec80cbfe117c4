/**
 * A route has one queue for each broker group, and every member of the group as its address. The gateway picks the real
 * queues, and any member serves any call, so a route stays right through every failover.
 */
import { isIPv4 } from "node:net";
import { OrdoError, parseAddress, PERM, type Shard, slotOfKey, type Topic } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import {
  type Address,
  AddressScheme,
  type Endpoints,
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
  context: Context,
  caller: Caller,
  { topic }: QueryRouteRequest,
): Promise<QueryRouteResponse> {
  return { status: OK, messageQueues: await queuesOf(context, caller, topic) };
}

/** Every consumer is assigned everything. The leaders keep order by what they lend. */
export async function queryAssignment(
  context: Context,
  caller: Caller,
  { topic, group }: QueryAssignmentRequest,
): Promise<QueryAssignmentResponse> {
  caller.group(group);
  const queues = await queuesOf(context, caller, topic);
  const readable = queues.filter(
    ({ permission }) => permission === Permission.READ_WRITE || permission === Permission.READ,
  );
  return { status: OK, assignments: readable.map((messageQueue) => ({ messageQueue })) };
}

async function queuesOf(context: Context, caller: Caller, resource: Resource | undefined): Promise<MessageQueue[]> {
  const topic = await context.backend.freshTopic(caller.topic(resource), caller.deadlineAtMs);
  const queueOf = async (shard: Shard): Promise<MessageQueue[]> => {
    const endpoints = await endpointsOf(context, caller, shard.brokerName);
    if (endpoints === null) return [];
    const broker = { name: shard.brokerName, id: 0, endpoints };
    return [
      { topic: resource, id: 0, permission: permissionOf(topic, shard), broker, acceptMessageTypes: MESSAGE_TYPES },
    ];
  };
  const queues = (await Promise.all(topic.shards.map(queueOf))).flat();
  if (queues.length > 0) return queues;
  throw new OrdoError("UNAVAILABLE", `no broker group of topic ${topic.name} has a known address`);
}

function permissionOf({ perm }: Topic, { queues, readQueues }: Shard): Permission {
  const writable = (perm & PERM.write) !== 0 && queues > 0;
  if ((perm & PERM.read) !== 0 && readQueues > 0) return writable ? Permission.READ_WRITE : Permission.READ;
  return writable ? Permission.WRITE : Permission.NONE;
}

async function endpointsOf({ backend, resolver }: Context, caller: Caller, name: string): Promise<Endpoints | null> {
  const group = await backend.group(name).catch(() => null);
  const resolve = async (address: string): Promise<Address[]> => {
    const { host, port } = parseAddress(address);
    const ip = await resolver.ipOf(host);
    return ip === null ? [] : [{ host: ip, port }];
  };
  const found = (await Promise.all((group?.addresses ?? []).map(resolve))).flat();
  const v4 = found.some(({ host }) => isIPv4(host));
  const members = found.filter(({ host }) => isIPv4(host) === v4);
  if (members.length === 0) return null;
  // A client stays with the first address that answers, so each gets an order of its own, always the same.
  const first = slotOfKey(caller.header("x-mq-client-id"), members.length);
  const addresses = [...members.slice(first), ...members.slice(0, first)];
  const scheme = v4 ? AddressScheme.IPv4 : AddressScheme.IPv6;
  return { scheme, addresses: caller.dialect === "standard" ? addresses : forNode(addresses, v4, caller) };
}

/**
 * The Node client joins the addresses with commas and hands that to gRPC as one name, which is a list only with a prefix.
 * A later release may add the prefix itself, so it gets one address, which works either way.
 */
function forNode(addresses: readonly Address[], v4: boolean, { dialect }: Caller): Address[] {
  const spelt = addresses.map(({ host, port }) => ({ host: v4 ? host : `[${host}]`, port }));
  if (dialect === "newer node") return spelt.slice(0, 1);
  return spelt.map(({ host, port }, i) => ({ host: i > 0 ? host : `${v4 ? "ipv4" : "ipv6"}:${host}`, port }));
}
