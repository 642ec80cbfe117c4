/**
 * Chooses the member addresses that a client gets for a broker group. Each language's client treats a list of addresses
 * differently, so each gets the form in which it can fail over.
 */
import { isIPv4 } from "node:net";
import { slotOfKey } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { OwnCertificate } from "./own-certificate.js";
import { type Address, AddressScheme, type Endpoints } from "./schema.js";

/** A member of a broker group. The hosts of all its members are IP literals of one family. */
export interface Member extends Address {
  readonly down: boolean;
  /** Whether this member is the node that answers the call. */
  readonly local: boolean;
}

/** One queue of a route or of an assignment. */
export interface Target {
  readonly id: number;
  readonly endpoints: Endpoints;
  /** The client should keep a telemetry stream to this queue, but neither send nor receive there. */
  readonly standby: boolean;
}

export interface ClientTraits extends Pick<Caller, "dialect" | "language" | "secure"> {
  readonly clientId: string;
  /**
   * This node's certificate, for a client that uses TLS. The other nodes' certificates are assumed to have the same
   * names.
   */
  readonly certificate: Pick<OwnCertificate, "hasName">;
}

/** Whether this client's route depends on which members are down. Other clients always get the same route. */
export function needsProbe({ dialect, language, secure }: ClientTraits): boolean {
  return language === "PYTHON" || language === "DOTNET" || dialect === "newer node" || (dialect === "node" && secure);
}

export function routeTargets(client: ClientTraits, members: readonly Member[]): Target[] {
  if (client.language === "GO" && members.length >= 3) return forGo(client, members);
  const endpoints = listFor(client, members);
  if (endpoints !== null) return [{ id: 0, endpoints, standby: false }];
  // With a queue for each member, a retry goes to another node, and a telemetry stream outlives any one of them.
  // Only the node that answers can give the client a new route, so the client must not depend on it for anything else.
  const live = liveOf(rotatedFor(client, members));
  const others = live.filter(({ local }) => !local);
  return [...others, ...live.filter(({ local }) => local)].map((member) =>
    targetOf(members, member, member.local && others.length > 0),
  );
}

/** A push consumer asks any member for its assignment every few seconds, so every member must give the same answer. */
export function assignmentTargets(client: ClientTraits, members: readonly Member[]): Target[] {
  if (listFor(client, members) !== null) return routeTargets(client, members).slice(0, 1);
  return liveOf(rotatedFor(client, members))
    .slice(0, 1)
    .map((member) => targetOf(members, member, false));
}

/** Returns null for a client that can use only one address at a time. C# dials only the first of a list. */
function listFor(client: ClientTraits, members: readonly Member[]): Endpoints | null {
  if (client.language === "DOTNET") return null;
  if (client.language === "PYTHON") return forPython(client, members);
  // The Node client checks every member's certificate against the first address. If each certificate names only its own
  // node, the first member must therefore be one that is up.
  const liveFirst = rotatedFor(client, members).toSorted((a, b) => Number(a.down) - Number(b.down));
  return client.dialect === "standard" ? endpointsOf(liveFirst) : forNode(client, endpointsOf(liveFirst));
}

/**
 * The Go client reopens a broken telemetry stream only minutes later, but it opens one for each address list of its
 * route. Each of these lists leaves one member out, so one stream outlives any node.
 */
function forGo(client: ClientTraits, members: readonly Member[]): Target[] {
  const all = rotatedFor(client, members);
  return all.map((_, id) => ({ id, endpoints: endpointsOf(all.toSpliced(id, 1)), standby: false }));
}

/**
 * The Python client sorts a list and dials its addresses in order, so these clients are spread by leaving out some of
 * the first addresses. Enough remain that one is up whenever a majority is. The client reopens its telemetry stream at
 * once only for a list that is new to it, so the list changes when the node that has the stream is down.
 *
 * With TLS, the client checks a certificate against the whole list as one name.
 */
function forPython({ clientId, secure, certificate }: ClientTraits, members: readonly Member[]): Endpoints | null {
  const sorted = members.toSorted((a, b) => (textOf(a) < textOf(b) ? -1 : 1));
  const own = sorted.slice(slotOfKey(clientId, Math.ceil(sorted.length / 2)));
  const choices = [...(own[0]?.down === true ? [] : [own]), liveOf(sorted), sorted];
  const list = choices.find((each) => !secure || certificate.hasName(each.map(textOf).join(",")));
  return list === undefined ? null : endpointsOf(list);
}

/**
 * The Node client joins the addresses with commas and hands that to gRPC as one name, which gRPC reads as a list only
 * if it has a prefix. A later release may add the prefix itself, so it gets one address, which works either way.
 */
function forNode({ dialect }: ClientTraits, { scheme, addresses }: Endpoints): Endpoints {
  const v4 = scheme === AddressScheme.IPv4;
  const formatted = addresses.map(({ host, port }) => ({ host: v4 ? host : `[${host}]`, port }));
  if (dialect === "newer node") return { scheme, addresses: formatted.slice(0, 1) };
  const prefix = v4 ? "ipv4:" : "ipv6:";
  return { scheme, addresses: formatted.map(({ host, port }, i) => ({ host: i > 0 ? host : prefix + host, port })) };
}

/** A client stays with the first address that answers, so each client gets a stable rotation of its own. */
function rotatedFor({ clientId }: ClientTraits, members: readonly Member[]): Member[] {
  const first = slotOfKey(clientId, members.length);
  return [...members.slice(first), ...members.slice(0, first)];
}

/** The members that are up, or all members if none is. */
function liveOf(members: readonly Member[]): readonly Member[] {
  return members.every(({ down }) => down) ? members : members.filter(({ down }) => !down);
}

function targetOf(members: readonly Member[], member: Member, standby: boolean): Target {
  return { id: members.indexOf(member), endpoints: endpointsOf([member]), standby };
}

function endpointsOf(members: readonly Member[]): Endpoints {
  const scheme = members.every(({ host }) => isIPv4(host)) ? AddressScheme.IPv4 : AddressScheme.IPv6;
  return { scheme, addresses: members.map(({ host, port }) => ({ host, port })) };
}

function textOf({ host, port }: Address): string {
  return `${host}:${port}`;
}
