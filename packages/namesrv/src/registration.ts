/** This module validates a broker's registration, whose content is passed on to every client. */
import { checkName, checkProtocolVersion, LIMITS, OrdoError, type Registration } from "@ordomq/protocol";
import { parseAddress } from "@ordomq/transport";

const MAX_NAME_LENGTH = 255;
/** The limit on members, on added name servers and on removed name servers. */
const MAX_ADDRESSES = 64;

export function checkRegistration(registration: Registration): void {
  const { protocolVersion, clusterName, brokerName, nodeId, hostname, version } = registration;
  const { address, members, nameServers, topics, topicSubscribers } = registration;
  checkProtocolVersion(protocolVersion);
  if (brokerName === "" || nodeId === "") throw new OrdoError("INVALID_ARGUMENT", "a registration must name its node");
  const { added = [], removed = [] } = nameServers ?? {};
  checkAtMost(MAX_ADDRESSES, "members", members.length);
  checkAtMost(MAX_ADDRESSES, "name servers", Math.max(added.length, removed.length));
  checkNames([clusterName, brokerName, nodeId, hostname, version, ...members.map((member) => member.nodeId)]);
  const optional = [registration.stableAddress, ...members.map((member) => member.address)].filter(Boolean);
  checkAtMost(LIMITS.queuesPerShard, "queues of a topic that a send creates", registration.autoCreateQueues);
  for (const each of [address, ...optional, ...added, ...removed]) {
    checkAtMost(LIMITS.addressLength, "characters in an address", each.length);
    parseAddress(each);
  }
  for (const { name, queueMapId, shards } of topics) {
    checkName("topic", name);
    checkName("queue map id", queueMapId);
    checkAtMost(LIMITS.shards, "broker groups in a topic", shards.length);
    checkNames(shards.map((shard) => shard.brokerName));
    for (const { queues, readQueues } of shards)
      checkAtMost(LIMITS.queuesPerShard, "queues of a topic in a broker group", Math.max(queues, readQueues));
  }
  for (const { topic, groups } of topicSubscribers) {
    checkName("topic", topic);
    checkNames(groups);
  }
}

function checkNames(names: readonly string[]): void {
  for (const { length } of names) checkAtMost(MAX_NAME_LENGTH, "characters in a name", length);
}

function checkAtMost(limit: number, what: string, count: number): void {
  if (count > limit) throw new OrdoError("LIMIT_EXCEEDED", `a registration has at most ${limit} ${what}, not ${count}`);
}
