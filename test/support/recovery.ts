import { forceNewCluster, openForRecovery } from "@ordomq/broker";

/** What `ordo store recover` does. */
export async function recoverOn(cluster, node, nodeId, peerAddress) {
  node.kill();
  node.process = cluster.spawn(node.name);
  const options = {
    ...node.location,
    disk: node.disk,
    groupName: node.config.groupName,
    segmentBytes: 65_536,
    nodeId,
    newStoreId: "unused",
  };
  const store = await cluster.run(openForRecovery(options));
  await cluster.run(
    forceNewCluster(store, {
      nodeId,
      peerAddress,
      maxLogFormat: node.config.maxLogFormat,
      groupId: "reborn",
      nowMs: node.process.environment.clock.wallNow(),
    }),
  );
  await cluster.run(store.close());
  node.kill();
}
