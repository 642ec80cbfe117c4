/** Backs the broker group "shop" up and restores it, in virtual time. */
import { recoverOn } from "./recovery.js";

/** The store of a follower that is stopped serves as the backup. Returns a function that restores it. */
export async function backUp(cluster) {
  const nodes = cluster.nodes.filter(({ config }) => config.brokerName === "shop");
  await cluster.pass(500);
  const leader = await cluster.leader(nodes);
  const copy = nodes.find((node) => node !== leader);
  copy.kill();
  return async () => {
    for (const node of nodes) node.kill();
    await recoverOn(cluster, copy, copy.config.nodeId, `${copy.name}:40911`);
    await cluster.startNodes([copy]);
    await cluster.leader([copy]);
    // Clients find the new broker group, and consumers join it.
    await cluster.pass(5000);
  };
}
