/** This module compares conf files that are each valid, and finds where they contradict one another. */
import type { BrokerConfig } from "@ordomq/broker";
import type { NameServerConfig } from "@ordomq/namesrv";
import { isLoopback, parseAddress } from "@ordomq/transport";
import { detectAddress } from "./broker-conf.js";
import { KEY_SCOPES } from "./key-scopes.js";

export interface ConfFile {
  readonly path: string;
  readonly config: BrokerConfig;
}

export interface NameServerFile {
  readonly path: string;
  readonly config: NameServerConfig;
}

export interface Finding {
  /**
   * An error means that some node would not start, would not join its broker group, would leave a secured cluster
   * open, could not find the archives, or would get another broker group's clients.
   */
  readonly level: "error" | "warning";
  readonly message: string;
}

const MUST_AGREE = new Set([
  "brokerClusterName",
  "dLegerGroup",
  "enableDLegerCommitLog",
  "aclEnable",
  "archiveBucket",
  "stableAddress",
]);
const SHARED_KEYS = Object.entries(KEY_SCOPES).flatMap(([key, scope]) => (scope === "node" ? [] : key));

const error = (message: string): Finding => ({ level: "error", message });
const warning = (message: string): Finding => ({ level: "warning", message });

export function checkTogether(files: readonly ConfFile[], nameServers: readonly NameServerFile[] = []): Finding[] {
  const groups = [...groupBy(files, ({ config }) => [config.brokerName]).values()];
  return [
    ...groups.flatMap(checkBrokerGroup),
    ...checkNames(files),
    ...checkStableAddresses(files),
    ...checkMachines(files),
    ...nameServers.flatMap((each) => checkNameServer(each, files)),
  ];
}

function checkNameServer({ path, config: { tcp, security } }: NameServerFile, files: readonly ConfFile[]): Finding[] {
  const hostsIn = ({ config }: ConfFile): string[] =>
    config.nameServers.map(parseAddress).flatMap(({ host, port }) => (port === tcp.port ? host : []));
  const users = files.filter((file) => hostsIn(file).length > 0);
  const remote = users.filter((file) => isLoopback(tcp.host) && !hostsIn(file).some(isLoopback));
  if (remote.length > 0) {
    const remedy = 'run "ordo secure" on it, or set aclEnable=false, and give it no loopback bindAddress';
    return [error(`${path} listens on ${tcp.host} alone, out of reach of ${pathsOf(remote)}; ${remedy}`)];
  }
  const mismatched = users.filter(({ config }) => (config.security.aclFile === null) !== (security.aclFile === null));
  return mismatched.length === 0 ? [] : [error(`aclEnable differs between ${path} and ${pathsOf(mismatched)}`)];
}

function checkBrokerGroup(files: readonly ConfFile[]): Finding[] {
  const ids = collisions(files, ({ config }) => [config.nodeId]).map(([id, paths]) =>
    error(`${paths} are each node ${id} of ${files[0]?.config.brokerName}`),
  );
  const settings = SHARED_KEYS.flatMap((key) => {
    const valueOf = ({ config }: ConfFile): string => {
      const value = config.settings.find((setting) => setting.key === key)?.value ?? "not set";
      if (key === "aclEnable") return String(config.security.aclFile !== null);
      return key === "namesrvAddr" ? value.split(";").toSorted().join(";") : value;
    };
    const difference = differenceIn(files, valueOf);
    return difference === null ? [] : (MUST_AGREE.has(key) ? error : warning)(`${key} differs: ${difference}`);
  });
  const raft = files.filter(({ config }) => config.mode === "raft");
  return [...ids, ...settings, ...checkPeers(raft), ...checkMasters(files.filter((file) => !raft.includes(file)))];
}

function checkPeers(files: readonly ConfFile[]): Finding[] {
  const idsOf = ({ config }: ConfFile): string[] => [config.nodeId, ...config.peers.keys()].toSorted();
  const difference = differenceIn(
    files.filter(({ config }) => !config.joins),
    (file) => idsOf(file).join(", "),
  );
  const absent = [...new Set(files.flatMap(idsOf))].filter((id) => !files.some(({ config }) => config.nodeId === id));
  const addresses = files.flatMap(({ path, config: { nodeId, peerAddress } }) =>
    files.flatMap((other) => {
      const address = other.config.peers.get(nodeId) ?? peerAddress;
      return address === peerAddress
        ? []
        : warning(
            `${other.path} has ${nodeId} at ${address}, and ${path} has it at ${peerAddress}; that is right only behind a proxy or NAT`,
          );
    }),
  );
  return [
    ...(difference === null
      ? []
      : [error(`the ids in dLegerPeers differ, so a new broker group would not form: ${difference}`)]),
    ...addresses,
    ...(absent.length === 0
      ? []
      : [warning(`no file was given for ${absent.join(", ")} of ${files[0]?.config.brokerName}`)]),
  ];
}

function checkMasters(files: readonly ConfFile[]): Finding[] {
  const slaves = files.filter(({ config }) => config.mode === "slave");
  const [first] = files;
  if (first === undefined) return [];
  if (slaves.length === files.length)
    return [warning(`no file was given for the master of ${first.config.brokerName}`)];
  return slaves.length === 0 && first.config.mode === "syncMaster"
    ? [warning(`${first.path} is a SYNC_MASTER, which takes no sends without a slave, and no file was given for one`)]
    : [];
}

/** Files that list the same peers are meant as one broker group, so they must have the same broker name. */
function checkNames(files: readonly ConfFile[]): Finding[] {
  const peersOf = ({ config }: ConfFile): string[] =>
    config.mode === "raft" ? [[config.peerAddress, ...config.peers.values()].toSorted().join(";")] : [];
  return [...groupBy(files, peersOf).values()].flatMap((samePeers) => {
    const difference = differenceIn(samePeers, ({ config }) => config.brokerName);
    return difference === null
      ? []
      : error(`brokerName differs between nodes with the same dLegerPeers: ${difference}`);
  });
}

/** A request does not name its broker group, so a node that it reached by mistake would serve it from its own queues. */
function checkStableAddresses(files: readonly ConfFile[]): Finding[] {
  return [...groupBy(files, ({ config }) => (config.stableAddress === null ? [] : [config.stableAddress]))].flatMap(
    ([address, users]) => {
      const nodes = files.filter(({ config }) => config.advertisedAddress === address);
      const difference = differenceIn([...users, ...nodes], ({ config }) => config.brokerName);
      if (difference !== null)
        return error(`the stableAddress ${address} belongs to more than one broker group: ${difference}`);
      return nodes.some(({ config }) => config.peers.size > 0)
        ? warning(
            `the stableAddress ${address} is the address of one node, in ${pathsOf(nodes)}, so it cannot fail over`,
          )
        : [];
    },
  );
}

/**
 * Finds ports and stores that two nodes on one machine share. A Raft node's machine is its host in dLegerPeers. Any
 * other node is skipped if its address was auto-detected here, since it may run elsewhere.
 */
function checkMachines(files: readonly ConfFile[]): Finding[] {
  const hostOf = ({ config }: ConfFile): string =>
    parseAddress(config.peerAddress).host.replace(/^localhost$/, "127.0.0.1");
  const located = files.filter(
    (file) =>
      file.config.mode === "raft" || file.config.bindAddress === hostOf(file) || hostOf(file) !== detectAddress(),
  );
  return [...groupBy(located, (file) => [hostOf(file)])].flatMap(([host, onSameHost]) => [
    ...collisions(onSameHost, ({ config }) =>
      [config.listenPort, config.peerPort, config.httpPort, config.vip?.port].flatMap((port) => port?.toString() ?? []),
    ).map(([port, paths]) =>
      error(
        `${paths} use port ${port} on ${host} more than once; httpPort is listenPort + 1 and vipPort may be listenPort - 2, unless they are set`,
      ),
    ),
    ...collisions(onSameHost, ({ config }) => [config.storeDirectory]).map(([store, paths]) =>
      error(`${paths} have the same store on ${host}: ${store}`),
    ),
  ]);
}

function groupBy(files: readonly ConfFile[], keysOf: (file: ConfFile) => string[]): Map<string, ConfFile[]> {
  const groups = new Map<string, ConfFile[]>();
  for (const file of files) for (const key of keysOf(file)) groups.set(key, [...(groups.get(key) ?? []), file]);
  return groups;
}

function pathsOf(files: readonly ConfFile[]): string {
  return [...new Set(files.map(({ path }) => path))].join(" and ");
}

function collisions(files: readonly ConfFile[], keysOf: (file: ConfFile) => string[]): [key: string, paths: string][] {
  return [...groupBy(files, keysOf)]
    .filter(([, users]) => users.length > 1)
    .map(([key, users]) => [key, pathsOf(users)]);
}

function differenceIn(files: readonly ConfFile[], valueOf: (file: ConfFile) => string): string | null {
  const byValue = [...groupBy(files, (file) => [valueOf(file)])];
  return byValue.length < 2 ? null : byValue.map(([value, users]) => `${value} in ${pathsOf(users)}`).join(", but ");
}
