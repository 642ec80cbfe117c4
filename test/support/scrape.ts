/** Reads the metrics of a virtual cluster. */
import { BacklogAges } from "../../packages/broker/src/monitoring/backlog-ages.js";
import { brokerGroupMetrics } from "../../packages/broker/src/monitoring/broker-group-metrics.js";
import { nodeMetrics } from "../../packages/broker/src/monitoring/node-metrics.js";

/** A function that gives the values of a name's series with these labels, over all running nodes. */
export async function scrape(cluster, ages = new BacklogAges()) {
  const running = cluster.nodes.filter((node) => node.running);
  const families = (
    await cluster.run(Promise.all(running.map(({ broker }) => brokerGroupMetrics(broker.monitoredLeader, ages))))
  ).flat();
  families.push(...running.flatMap(({ broker, name }) => nodeMetrics(broker, { node: name })));
  return (name, wanted = {}) =>
    families
      .flatMap((family) => (family.name === name ? family.samples : []))
      .filter(([labels]) => Object.entries(wanted).every(([key, value]) => labels[key] === value))
      .map(([, value]) => value);
}
