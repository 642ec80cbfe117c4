/** Lets the classic clients of `ordo chaos` reach the servers, through the proxies that every client has. */
import { connect } from "node:net";
import { type Connection, connectOverSocket, RequestBudget } from "@ordomq/rocketmq";
import { systemClock as clock } from "@ordomq/runtime";
import { HEALTH_CHECK, type RemotingNetwork } from "../workloads/remoting/forwarder.js";
import type { ChaosCluster } from "./chaos-cluster.js";

export function remotingNetworkOf(cluster: ChaosCluster): RemotingNetwork {
  const budget = new RequestBudget();
  return {
    nodes: () => cluster.accessPoints,
    healthOf: async (address): Promise<string> => {
      const signal = AbortSignal.timeout(HEALTH_CHECK.timeoutMs);
      return (await (await fetch(`${cluster.httpUrlOf(address)}/servingz`, { signal })).text()).trim();
    },
    dial: (address, onRequest): Connection => {
      const { hostname: host, port } = new URL(`tcp://${address}`);
      return connectOverSocket(connect({ host, port: Number(port), noDelay: true }), {
        clock,
        budget,
        onRequest,
        onViolation: (problem) =>
          cluster.record({ type: "trouble", kind: "unexpected error", detail: `${address}: ${problem}` }),
      });
    },
  };
}
