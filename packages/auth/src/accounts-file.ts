/**
 * This module validates an accounts file in the format of RocketMQ's plain_acl.yml. An error gives a line number and
 * never the line's text, since any line may hold a secret.
 */
import { quoted } from "@ordomq/protocol";
import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import type { Account, Accounts, Grants } from "./account.js";
import { parseAccountsText } from "./accounts-yaml.js";
import type { Action } from "./permissions.js";

const SHORT_SECRET = 12;
const PERMISSIONS = new Map<string, readonly Action[]>([
  ["DENY", []],
  ["PUB", ["PUB"]],
  ["SUB", ["SUB"]],
  ["PUB|SUB", ["PUB", "SUB"]],
  ["SUB|PUB", ["PUB", "SUB"]],
  ["ANY", ["PUB", "SUB"]],
]);
const PERMISSION_RULE = "DENY, PUB, SUB or PUB|SUB";

const actionsOf = (text: string): readonly Action[] | undefined =>
  PERMISSIONS.get(text.replaceAll(" ", "").toUpperCase());

/** A key without a value counts as absent. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((value) => (value === "" || value === null ? undefined : value), schema.optional());
}

function mapping<Shape extends z.ZodRawShape>(what: string, shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape);
  const rule = `${what} has the keys ${keys.join(", ")}`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? (suggestKey(issue.keys[0] ?? "", keys) ?? `the key on this line is unknown; ${rule}, and no others`)
        : `${rule}, each followed by a colon and a space`,
  });
}

/** An unknown key may be a misplaced secret, so the error shows it only if it is close to a known key. */
function suggestKey(written: string, keys: readonly string[]): string | null {
  const known = new Map(
    [...Object.keys(accountSchema.shape), ...Object.keys(fileSchema.shape)].map((key) => [key.toLowerCase(), key]),
  );
  const folded = written.toLowerCase().replaceAll(/[ _-]/g, "");
  const nearest = closest(folded, [...known.keys()]);
  const meant = known.get(nearest) ?? "";
  if (distance(folded, nearest) > Math.min(3, nearest.length / 4 + 1)) return null;
  if (written !== meant) return `unknown key ${quoted(written)}; did you mean ${meant}?`;
  return `${meant} does not belong at this depth, beside ${keys[0]}; check the indentation`;
}

/**
 * White lists are ignored. They are still validated, because wrong indentation can make the lines below one a part of
 * it, and those lines may deny access.
 */
function whiteList(key: string): z.ZodType<string | string[] | undefined> {
  const rule = `${key} holds only addresses; check the indentation below it, and that no key is missing`;
  const address = z.string(rule).regex(/^[^=]*$/, rule);
  return optional(z.union([address, z.array(address)], rule));
}

function defaultPermission(key: string): z.ZodType<string | undefined> {
  const rule = `${key} must be ${PERMISSION_RULE}`;
  return optional(z.string(rule).refine((text) => actionsOf(text) !== undefined, rule));
}

function entries(key: string): z.ZodType<(readonly [string, readonly Action[]])[] | undefined> {
  const rule = `${key} must be a list of entries like "- orders=PUB": a whole name, then ${PERMISSION_RULE}`;
  const entry = z.string(rule).transform((text, context) => {
    const [, name, permission = ""] = /^([%|\w-]+)\s*=(.*)$/.exec(text) ?? [];
    const actions = actionsOf(permission);
    if (name !== undefined && actions !== undefined) return [name, actions] as const;
    context.addIssue({ code: "custom", message: rule });
    return z.NEVER;
  });
  return optional(z.array(entry, rule).check(distinct(([name]) => name, `${key} has a second entry for this name`)));
}

function distinct<T>(keyOf: (item: T) => string, message: string): z.core.$ZodCheck<T[]> {
  return z.superRefine((items: T[], context) => {
    const seen = new Set<string>();
    for (const [i, item] of items.entries()) {
      if (seen.size === seen.add(keyOf(item)).size) context.addIssue({ code: "custom", message, path: [i] });
    }
  });
}

const KEY_RULE = "an account needs an accessKey of up to 128 letters, digits or the characters - _ . @ + =";
const SECRET_RULE = "an account needs a secretKey";
const ADMIN_RULE = "admin must be true or false";

const accountSchema = mapping("an account", {
  accessKey: z.string(KEY_RULE).regex(/^[\w.@+=-]{1,128}$/, KEY_RULE),
  secretKey: z.string(SECRET_RULE).min(1, SECRET_RULE),
  admin: optional(z.string(ADMIN_RULE).regex(/^(true|false)$/i, ADMIN_RULE)),
  defaultTopicPerm: defaultPermission("defaultTopicPerm"),
  defaultGroupPerm: defaultPermission("defaultGroupPerm"),
  topicPerms: entries("topicPerms"),
  groupPerms: entries("groupPerms"),
  whiteRemoteAddress: whiteList("whiteRemoteAddress"),
});

const VERSION_RULE = "dataVersion holds only counter, timestamp and stateVersion; check the indentation below it";
const version = z.record(z.string(), z.string(VERSION_RULE));

const fileSchema = mapping("the file", {
  accounts: z
    .array(accountSchema, 'the file needs a list "accounts"; write "accounts: []" for none')
    .check(distinct(({ accessKey }) => accessKey, "an earlier account has the same accessKey")),
  globalWhiteRemoteAddresses: whiteList("globalWhiteRemoteAddresses"),
  dataVersion: optional(z.union([z.string(), version, z.array(version)], VERSION_RULE)),
});

export function parseAccounts(path: string, text: string): { value: Accounts; warnings: string[] } {
  const { accounts, globalWhiteRemoteAddresses } = read(path, text);
  const whiteLists = [globalWhiteRemoteAddresses, ...accounts.map((account) => account.whiteRemoteAddress)];
  const short = accounts.flatMap(({ accessKey, secretKey }) => (secretKey.length < SHORT_SECRET ? accessKey : []));
  const warnings = [];
  if (whiteLists.flat().some((address) => address !== undefined))
    warnings.push(`${path}: white-listed addresses have no effect; every caller needs its keys, from any address`);
  if (short.length > 0)
    warnings.push(`${path}: a secretKey of under ${SHORT_SECRET} characters can be guessed: ${short.join(", ")}`);
  return { value: new Map(accounts.map((account) => [account.accessKey, toAccount(account)])), warnings };
}

function read(path: string, text: string): z.infer<typeof fileSchema> {
  const { content, problemAt } = parseAccountsText(path, text);
  const parsed = fileSchema.safeParse(content);
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  throw problemAt(
    issue?.path ?? [],
    issue?.code === "unrecognized_keys" ? issue.keys[0] : undefined,
    issue?.message ?? "",
  );
}

function toAccount(account: z.infer<typeof accountSchema>): Account {
  const grants = (byName: typeof account.topicPerms, byDefault: string = "DENY"): Grants => ({
    byName: new Map(byName),
    byDefault: actionsOf(byDefault) ?? [],
  });
  return {
    accessKey: account.accessKey,
    secretKey: account.secretKey,
    admin: account.admin?.toLowerCase() === "true",
    topic: grants(account.topicPerms, account.defaultTopicPerm),
    group: grants(account.groupPerms, account.defaultGroupPerm),
  };
}
