/** This module computes the extra names that a server certificate needs so that RocketMQ's clients accept it. */
import { lookup } from "node:dns/promises";
import type { ConfSummary } from "@ordomq/conf";
import { formatAddress } from "@ordomq/transport";
import type { Reporter } from "./reporter.js";

/**
 * Returns each broker's IP addresses, because RocketMQ's clients are given those even if the conf has a host name. It
 * also returns comma-separated address lists, because the Python client checks the certificate against a route's whole
 * list. A route lists either all members of a broker group or all but one.
 */
export async function namesForRocketMqClients(confs: readonly ConfSummary[], reporter: Reporter): Promise<string[]> {
  const names: string[] = [];
  const groups = new Map<string | undefined, string[]>();
  for (const { values, advertisedHost } of confs) {
    if (advertisedHost === undefined) continue;
    const ips = await addressesOf(advertisedHost, reporter);
    names.push(...ips);
    const group = values.brokerName ?? values.dLegerGroup;
    const address = ips
      .slice(0, 1)
      .map((host) => formatAddress({ host, port: values.advertisedPort ?? values.listenPort }));
    groups.set(group, [...(groups.get(group) ?? []), ...address].toSorted());
  }
  const lists = [...groups.values()].flatMap((all) => [all, ...all.map((_, i) => all.toSpliced(i, 1))]);
  return [...names, ...lists.flatMap((list) => (list.length > 1 ? list.join(",") : []))];
}

async function addressesOf(host: string, reporter: Reporter): Promise<string[]> {
  const found = await lookup(host, { all: true }).catch(() => []);
  if (found.length === 0)
    reporter.warn(`${host} does not resolve here; for RocketMQ's clients, add its IP address with --host`);
  return found.toSorted((a, b) => a.family - b.family).map(({ address }) => address);
}
