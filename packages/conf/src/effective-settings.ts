/** This module lists the settings that a broker runs with, for `ordo broker -p`, `getBrokerConfig` and `addNode`. */
import type { BrokerConfig } from "@ordomq/broker";
import type { Setting } from "@ordomq/protocol";
import { parseAddress } from "@ordomq/transport";
import { type BrokerValues, DEFAULT_DELAY_LEVELS } from "./broker-keys.js";
import type { Conf } from "./conf-file.js";
import { KEY_SCOPES } from "./key-scopes.js";

/**
 * Returns every effective setting except `tls.server.keyPassword`, with its resolved value, sorted by key. Written to a
 * conf file, the settings give the same configuration.
 */
export function effectiveSettings(
  { values, given }: Conf<BrokerValues>,
  config: Omit<BrokerConfig, "settings">,
): Setting[] {
  const advertised = parseAddress(config.advertisedAddress);
  const { tls } = config.security;
  const raft = config.mode === "raft";
  const peers = [...(values.dLegerPeers ?? [])].map(([id, address]) => `${id}-${address}`);
  const texts: Partial<Record<keyof BrokerValues, string | number | boolean | undefined>> = {
    ...values,
    "tls.server.keyPassword": undefined,
    aclFile: config.security.aclFile ?? undefined,
    clusterSecretFile: config.security.clusterSecretFile ?? undefined,
    "tls.server.certPath": tls?.certPath,
    "tls.server.keyPath": tls?.keyPath,
    "tls.server.trustCertPath": tls?.trustCertPath,
    brokerName: config.brokerName,
    namesrvAddr: config.nameServers.join(";"),
    bindAddress: config.bindAddress,
    brokerIP1: advertised.host,
    advertisedPort: advertised.port,
    httpPort: config.httpPort ?? "off",
    storePathCommitLog: config.logDirectory,
    deleteWhen:
      values.deleteWhen.length === 24 ? "*" : values.deleteWhen.map((hour) => String(hour).padStart(2, "0")).join(";"),
    archiveBucket: config.archiveBucket?.url,
    archiveEndpoint: config.archiveBucket?.endpoint ?? undefined,
    messageDelayLevel: given.get("messageDelayLevel") ?? DEFAULT_DELAY_LEVELS,
    enableDLegerCommitLog: raft,
    dLegerGroup: raft ? config.groupName : undefined,
    dLegerPeers: raft ? peers.join(";") : undefined,
    dLegerSelfId: raft ? config.nodeId : undefined,
    dLegerListenPort: config.peerPort ?? undefined,
    dLegerJoin: raft ? config.joins : undefined,
    preferredLeaderId: raft ? values.preferredLeaderId : undefined,
    brokerId: raft ? undefined : config.nodeId.slice(1),
    brokerRole: raft ? undefined : values.brokerRole,
  };
  const ownKeys = new Set(Object.entries(KEY_SCOPES).flatMap(([key, scope]) => (scope === "node" ? key : [])));
  const isExplicit = (key: string): boolean => given.has(key) || key === "brokerName" || key === "namesrvAddr";
  return Object.entries(texts)
    .flatMap(([key, text]) =>
      text === undefined ? [] : { key, value: String(text), shared: !ownKeys.has(key) && isExplicit(key) },
    )
    .toSorted((a, b) => (a.key.toLowerCase() < b.key.toLowerCase() ? -1 : 1));
}
