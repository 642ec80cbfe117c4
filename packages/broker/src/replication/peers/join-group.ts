/** Bootstraps or joins the broker group, for a node that starts with a new store. */
import type { CommitLog } from "@ordomq/commitlog";
import { messageOf, PeerDefinition } from "@ordomq/protocol";
import { Bootstrap, type NodeId } from "@ordomq/raft";
import { Condition, sleep } from "@ordomq/runtime";
import { membersOf } from "../../config.js";
import type { NodeContext } from "../../node-context.js";
import { helloTo } from "./handshake.js";
import { type DiscoveryHost, peersWithData } from "./peer-discovery.js";
import type { Peers } from "./peers.js";

const ASK_EVERY_MS = 100;
const ASK_TIMEOUT_MS = 2000;
const FIRST_REPORT_MS = 1000;
const REPORT_EVERY_MS = 10_000;

/** Asks the peers until the cluster identity is known, and records it in the store. Returns early if the node stops. */
export async function joinGroup(
  context: NodeContext,
  store: CommitLog,
  peers: Peers,
  host: DiscoveryHost,
): Promise<void> {
  const { config, clock, network, log } = context;
  const bootstrap = new Bootstrap({ nodeId: config.nodeId, storeId: store.identity.storeId }, membersOf(config));
  const replied = new Condition(clock);
  const asking = new Set<NodeId>();
  const problems = new Map<NodeId, string>();

  const ask = async (id: NodeId, address: string): Promise<void> => {
    asking.add(id);
    try {
      const hello = helloTo(id, "control", peers);
      bootstrap.onReply(await network.call(address, PeerDefinition.methods.introduce, hello, ASK_TIMEOUT_MS));
      problems.delete(id);
    } catch (error) {
      problems.set(id, messageOf(error));
    }
    asking.delete(id);
    replied.notifyAll();
  };

  const decide = (): ReturnType<Bootstrap["outcome"]> =>
    bootstrap.outcome(store.hardState.recovering || config.joins ? null : Math.max(1, clock.wallNow()));
  for (let reportAtMs = clock.now() + FIRST_REPORT_MS; !host.stopped;) {
    const outcome = decide();
    // A second broker group of this name would serve empty topics, and take the name from the nodes with the messages.
    const running =
      outcome?.clusterIdentity.groupId === store.identity.storeId ? await peersWithData(context, host) : [];
    if (host.stopped) return;
    if (running.length > 0) {
      const remedy = config.mode === "raft" ? "list them in dLegerPeers" : "promote a slave with `ordo store recover`";
      if (clock.now() >= reportAtMs) {
        reportAtMs = clock.now() + REPORT_EVERY_MS;
        log.error(
          { running },
          `this store is empty, and other nodes of ${config.brokerName} have data; ${remedy}, or give this broker another brokerName`,
        );
      }
      await sleep(clock, FIRST_REPORT_MS);
      continue;
    }
    if (outcome !== null) {
      await store.join(outcome.clusterIdentity, outcome.recovering);
      if (outcome.recovering && config.joins)
        log.info("the node has joined its broker group, and is receiving the log from the leader");
      else if (outcome.recovering)
        log.warn("this store replaces a lost one; the node votes again once it has caught up with the leader");
      else log.info({ members: membersOf(config) }, "the broker group has formed");
      return;
    }
    if (clock.now() >= reportAtMs) {
      reportAtMs = clock.now() + REPORT_EVERY_MS;
      const awaited = bootstrap.awaitedMembers.length > 0 ? bootstrap.awaitedMembers : membersOf(config).slice(0, 1);
      const bootstrapping = `waiting for ${awaited.join(", ")}: a broker group first forms once all of its members have started`;
      const message = config.joins
        ? `waiting for ${config.mode === "slave" ? "the master" : "a member of the broker group"} to answer`
        : bootstrapping;
      log.warn({ problems: Object.fromEntries(problems) }, message);
    }
    for (const [id, address] of peers.addressBook.configured) if (!asking.has(id)) void ask(id, address);
    await replied.until(() => decide() !== null, ASK_EVERY_MS);
  }
}
