/** This module defines an account, and decides whether an account has a permission. */
import { isDeadLetterTopic, quoted } from "@ordomq/protocol";
import type { Action, Permission } from "./permissions.js";

export interface Grants {
  readonly byName: ReadonlyMap<string, readonly Action[]>;
  readonly byDefault: readonly Action[];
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
export function missingPermission(account: Account, permission: Permission): string | null {
  if (permission.kind === "topic" || permission.kind === "group") {
    const { kind, name, actions } = permission;
    const { byName, byDefault } = account[kind];
    // A dead-letter topic holds messages from all topics of a consumer group, so the default permission does not apply
    // to it.
    const fallback = kind === "topic" && isDeadLetterTopic(name) ? [] : byDefault;
    const granted = byName.get(name) ?? (account.admin ? actions : fallback);
    if (actions.some((action) => granted.includes(action))) return null;
    return `has no ${actions.join(" or ")} permission on ${kind} ${quoted(name)}`;
  }
  if (permission.kind === "node") return "is not a node of the cluster";
  if (permission.kind === "account" || account.admin) return null;
  if (permission.kind === "admin") return "is not an admin";
  const { byName, byDefault } = account.topic;
  return [byDefault, ...byName.values()].some((actions) => actions.includes("PUB"))
    ? null
    : "has no PUB permission on any topic";
}
