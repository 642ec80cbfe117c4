/** This module defines an account, and decides whether an account has a permission. */
import { isDeadLetterTopic, quoted } from "@ordomq/protocol";
import type { Need, Right } from "./needs.js";

export interface Grants {
  readonly byName: ReadonlyMap<string, readonly Right[]>;
  readonly otherwise: readonly Right[];
}

export interface Account {
  readonly accessKey: string;
  readonly secretKey: string;
  readonly admin: boolean;
  readonly topic: Grants;
  readonly group: Grants;
}

/** The accounts, keyed by access key. */
export type Accounts = ReadonlyMap<string, Account>;

/** Describes what the account lacks, as a phrase to follow its name. Returns null if it has the permission. */
export function lackOf(account: Account, need: Need): string | null {
  if (need.kind === "topic" || need.kind === "group") {
    const { kind, name, rights } = need;
    const { byName, otherwise } = account[kind];
    // A dead-letter topic holds messages from all topics of a consumer group, so a default must not grant access to it.
    const usual = kind === "topic" && isDeadLetterTopic(name) ? [] : otherwise;
    const granted = byName.get(name) ?? (account.admin ? rights : usual);
    if (rights.some((right) => granted.includes(right))) return null;
    return `has no ${rights.join(" or ")} permission on ${kind} ${quoted(name)}`;
  }
  if (need.kind === "node") return "is not a node of the cluster";
  if (need.kind === "account" || account.admin) return null;
  if (need.kind === "admin") return "is not an admin";
  const { byName, otherwise } = account.topic;
  return [otherwise, ...byName.values()].some((rights) => rights.includes("PUB"))
    ? null
    : "has no PUB permission on any topic";
}
