/** Lets the classic clients of a simulated run reach the servers, from one process of the virtual network. */
import { NO_BODY } from "@ordomq/rocketmq";
import type { Process } from "../virtual/process.js";
import { dialVirtualRemoting, HEALTH } from "../virtual/remoting.js";
import { HEALTH_CHECK, type RemotingNetwork } from "../workloads/remoting/forwarder.js";
import type { Simulation } from "./simulation.js";

export function remotingNetworkOf(simulation: Simulation, { environment }: Process): RemotingNetwork {
  return {
    nodes: () => simulation.machines.map(({ node }) => node.address),
    healthOf: async (address) =>
      String(await environment.network.call(address, HEALTH, NO_BODY, HEALTH_CHECK.timeoutMs)),
    dial: (address, onRequest) => dialVirtualRemoting(environment, address, onRequest),
  };
}
