import type { NameServerChanges } from "./generated/ordomq/v1/common.js";

/** Applies an administrator's changes to the configured name servers. The result is never empty. */
export function applyNameServerChanges(
  configured: readonly string[],
  changes: NameServerChanges | undefined,
): string[] {
  const { added = [], removed = [] } = changes ?? {};
  const addresses = new Set([...configured.filter((address) => !removed.includes(address)), ...added]);
  return addresses.size > 0 ? [...addresses] : [...configured];
}
