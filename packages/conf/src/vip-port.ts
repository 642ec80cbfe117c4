/** This module chooses the port that RocketMQ's classic clients dial when their "VIP channel" is on. */
import type { BrokerConfig } from "@ordomq/broker";
import { parseAddress } from "@ordomq/transport";
import type { BrokerValues } from "./broker-keys.js";
import type { Conf } from "./conf-file.js";

/**
 * RocketMQ's ports are 10911, 10921, 30911 and so on, ten apart so that each has room for its VIP port. Below any other
 * port may lie that of a neighbour which has yet to start, so there the VIP port opens only if the conf asks for it.
 */
const CONVENTIONAL_PORT = /\d9\d1$/;

export function vipOf(
  conf: Conf<BrokerValues>,
  ownPorts: readonly (number | "off" | null)[],
  nameServers: readonly string[],
): BrokerConfig["vip"] {
  const { vipPort, listenPort, dLegerPeers = [] } = conf.values;
  if (vipPort === "off") return null;
  if (vipPort !== undefined) {
    if (vipPort !== listenPort && !ownPorts.includes(vipPort)) return { port: vipPort, required: true };
    throw conf.problem("vipPort", "is also another port of this node; they must differ");
  }
  const port = listenPort - 2;
  const named = [...ownPorts, ...[...dLegerPeers.values(), ...nameServers].map((each) => parseAddress(each).port)];
  return CONVENTIONAL_PORT.test(String(listenPort)) && !named.includes(port) ? { port, required: false } : null;
}
