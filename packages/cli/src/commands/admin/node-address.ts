/** This module finds the registered broker node that an address on the command line refers to. */
import { lookup } from "node:dns/promises";
import { networkInterfaces } from "node:os";
import type { Admin, NodeInfo } from "@ordomq/client";
import { CliError } from "@ordomq/terminal";
import { parseAddress } from "@ordomq/transport";

const THIS_MACHINE = "this machine";

/**
 * Returns the node at `address`, which need not be spelled as the node registered it. mqadmin dials the address of
 * `-b`, so scripts use any form that reaches the node: `localhost:10911` on the node's own machine, or a host name for
 * a node that registered an IP address.
 */
export async function nodeAt(admin: Admin, address: string): Promise<NodeInfo> {
  const nodes = (await admin.clusterList()).filter((node) => node.address !== "");
  const exact = nodes.find((node) => node.address === address);
  if (exact !== undefined) return exact;
  const { host, port } = parseAddress(address);
  const onPort = nodes.filter((node) => parseAddress(node.address).port === port);
  const wanted = onPort.length === 0 ? [] : await machinesOf(host);
  const machines = await Promise.all(onPort.map((node) => machinesOf(parseAddress(node.address).host)));
  const [node, other] = onPort.filter((_, i) => machines[i]?.some((machine) => wanted.includes(machine)));
  if (node !== undefined && other === undefined) return node;
  const problem = node === undefined ? "no registered broker has" : "several registered brokers may have";
  throw new CliError(`${problem} the address ${address}; see ordo admin clusterList`);
}

/** Returns the host's IP addresses, with `THIS_MACHINE` for each local one. A host that does not resolve has none. */
async function machinesOf(host: string): Promise<string[]> {
  const own = Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []);
  const found = await lookup(host, { all: true }).catch(() => []);
  return found.map(({ address }) => (own.includes(address) ? THIS_MACHINE : address));
}
