/**
 * This module extracts the settings of a broker's conf file that `ordo chaos -c` can apply to its own local cluster.
 */
import type { BrokerConfig } from "@ordomq/broker";
import { BROKER_KEYS, parseBrokerConf } from "./broker-conf.js";
import { parseConf } from "./conf-file.js";
import { KEY_SCOPES } from "./key-scopes.js";

export interface PortableSettings {
  readonly settings: Record<string, string>;
  /** The configuration of a single broker with those settings. */
  readonly config: BrokerConfig;
  /** How many nodes the file lists. */
  readonly members: number;
  readonly warnings: string[];
}

/** Returns the settings that `KEY_SCOPES` marks as "portable". The file may be a complete conf file or a fragment. */
export function portableSettings(path: string, text: string): PortableSettings {
  const { given, values, warnings } = parseConf(path, text, BROKER_KEYS);
  const keys = Object.entries(KEY_SCOPES).map(([key, scope]) => [key, scope === "portable"] as const);
  const settings = Object.fromEntries(
    [...given].filter(([name]) => keys.some(([key, portable]) => portable && key === name)),
  );
  // The other keys are unset by appending `key=` lines, so that an error still gives the right line of the file.
  const others = [...keys.flatMap(([key, portable]) => (portable ? [] : key)), ...BROKER_KEYS.ignored];
  const unset = others.map((key) => `${key}=`);
  const { config } = parseBrokerConf(path, [text, "", ...unset, "enableDLegerCommitLog=false"].join("\n"));
  return { settings, config, members: values.dLegerPeers?.size ?? 1, warnings };
}
