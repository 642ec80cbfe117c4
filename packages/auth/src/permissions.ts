/** This module defines the permissions that a call can require of its caller. */

export type Action = "PUB" | "SUB";

export type Permission =
  /** A sender is an account that may send to some topic. */
  | { readonly kind: "account" | "sender" | "admin" | "node" }
  /** Any one of the actions is enough. */
  | { readonly kind: "topic" | "group"; readonly name: string; readonly actions: readonly Action[] };

export const ACCOUNT: Permission = { kind: "account" };
export const SENDER: Permission = { kind: "sender" };
export const ADMIN: Permission = { kind: "admin" };
export const NODE: Permission = { kind: "node" };

export function topicPermission(name: string, ...actions: Action[]): Permission {
  return { kind: "topic", name, actions };
}

export function groupPermission(name: string, ...actions: Action[]): Permission {
  return { kind: "group", name, actions };
}
