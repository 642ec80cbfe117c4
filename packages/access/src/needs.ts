/** This module defines the permissions that a call can require of its caller. */

export type Right = "PUB" | "SUB";

export type Need =
  /** A sender is an account that may send to some topic. */
  | { readonly kind: "account" | "sender" | "admin" | "node" }
  /** Any one of the actions is enough. */
  | { readonly kind: "topic" | "group"; readonly name: string; readonly rights: readonly Right[] };

export const ACCOUNT: Need = { kind: "account" };
export const SENDER: Need = { kind: "sender" };
export const ADMIN: Need = { kind: "admin" };
export const NODE: Need = { kind: "node" };

export function topicNeed(name: string, ...rights: Right[]): Need {
  return { kind: "topic", name, rights };
}

export function groupNeed(name: string, ...rights: Right[]): Need {
  return { kind: "group", name, rights };
}
