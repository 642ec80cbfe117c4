/** Serves the calls that describe this node and its broker group's traffic. A figure that is not measured is left out. */
import { quoted } from "@ordomq/protocol";
import { RemotingError, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import type { RemotingContext } from "../context.js";
import { type AdminCall, type AdminHandlers, jsonReply } from "./calls.js";

/** A node describes itself even while its broker group has no leader. */
const LEADER_TIMEOUT_MS = 1500;

export const NODE_STATUS_HANDLERS: AdminHandlers = {
  [REQUEST.getBrokerConfig]: {
    serve: ({ config }) => ({
      body: Buffer.from(config.settings.map(({ key, value }) => `${key}=${asPropertyValue(value)}\n`).join("")),
    }),
  },
  [REQUEST.getBrokerRuntimeInfo]: { serve: runtimeInfo },
  [REQUEST.viewBrokerStatsData]: { serve: statsData },
};

/** Java reads the reply as a properties file in Latin-1. */
function asPropertyValue(text: string): string {
  return text.replaceAll(/[^ -[\]-~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

async function runtimeInfo({ cluster, clock }: RemotingContext): Promise<Reply> {
  const stats = await cluster.ownBrokerGroup
    .getStats({ topic: "", group: "" }, clock.now() + LEADER_TIMEOUT_MS)
    .catch(() => undefined);
  const { status, version, uptimeMs, disk, ...report } = cluster.nodeReport;
  const table = {
    brokerVersionDesc: `OrdoMQ-${version}`,
    brokerActive: stats !== undefined,
    bootTimestamp: Math.round(clock.wallNow() - uptimeMs),
    commitLogDiskRatio: disk && disk.usedPercent / 100,
    putTps: stats?.storedPerSecond,
    getTotalTps: stats?.deliveredPerSecond,
    // RocketMQ 4 and 5 spell this differently.
    getTransferedTps: stats?.deliveredPerSecond,
    getTransferredTps: stats?.deliveredPerSecond,
    raftNodeId: status?.nodeId,
    raftRole: status?.role,
    raftTerm: status?.term,
    raftCommitIndex: status?.commitIndex,
    raftAppliedIndex: report.appliedIndex,
    logBytes: report.logBytes,
    scheduledMessages: report.scheduledMessages,
    writeProtected: report.writeProtected,
  };
  return jsonReply({ table: new Map(Object.entries(table).map(([name, value]) => [name, value?.toString()])) });
}

async function statsData({ cluster }: RemotingContext, { request, deadlineAtMs }: AdminCall): Promise<Reply> {
  const [name, key] = [textField(request, "statsName"), textField(request, "statsKey")];
  const [topic = "", group = ""] = key.split("@");
  const ofTopic = name === "TOPIC_PUT_NUMS" && topic === key;
  if (topic === "" || !(ofTopic || (name === "GROUP_GET_NUMS" && group !== "")))
    throw new RemotingError(RESPONSE.systemError, `OrdoMQ keeps no statistic ${quoted(name)} of ${quoted(key)}`);
  const stats = await cluster.ownBrokerGroup.getStats({ topic, group }, deadlineAtMs);
  return jsonReply({
    statsMinute: { tps: ofTopic ? stats.storedPerSecond : stats.deliveredPerSecond },
    statsHour: {},
    statsDay: { sum: stats.storedInLastDay },
  });
}
