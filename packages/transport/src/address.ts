/** This module parses, validates and formats `host:port` addresses and lists of them. */
import { isIPv6 } from "node:net";
import { LIMITS, OrdoError, quoted } from "@ordomq/protocol";

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export function isHost(host: string): boolean {
  return isIPv6(host) || /^\w([\w.-]*\w)?\.?$/.test(host);
}

/** Removes the brackets that an IPv6 host may be written in. */
export function stripBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|(::ffff:)?127(\.\d{1,3}){3})$/i.test(host);
}

/** The address at which a process reaches its own listening port. A wildcard host becomes loopback. */
export function localAddressOf({ host, port }: Endpoint): string {
  return formatAddress({ host: host === "0.0.0.0" ? "127.0.0.1" : host === "::" ? "::1" : host, port });
}

/** Parses `host:port`. An IPv6 host may be written with or without brackets. */
export function parseAddress(address: string): Endpoint {
  const [, bracketed, bare, digits] = /^(?:\[(.+)\]|(.+)):(\d{1,5})$/.exec(address) ?? [];
  const host = bracketed ?? bare ?? "";
  const port = Number(digits);
  if (isHost(host) && port >= 1 && port <= 65_535) return { host, port };
  throw new OrdoError("INVALID_ARGUMENT", `${quoted(address)} is not an address like 127.0.0.1:9876`);
}

export function formatAddress({ host, port }: Endpoint): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Validates an address and returns its canonical form. */
export function normalizeAddress(address: string): string {
  if (address.length <= LIMITS.addressLength) return formatAddress(parseAddress(address));
  throw new OrdoError("INVALID_ARGUMENT", `an address has at most ${LIMITS.addressLength} characters`);
}

/** Splits a list at each `;` or `,`, and drops empty items. */
export function splitList(list: string): string[] {
  return list.split(/[;,]/).flatMap((item) => item.trim() || []);
}

/** Parses a list into distinct, canonical addresses. It throws if the list is empty. */
export function parseAddressList(list: string): string[] {
  const addresses = splitList(list).map((address) => formatAddress(parseAddress(address)));
  if (addresses.length === 0) throw new OrdoError("INVALID_ARGUMENT", `${quoted(list)} holds no address`);
  return [...new Set(addresses)];
}
