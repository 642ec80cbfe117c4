/** Runs a single real broker under shell settings such as a umask or a ulimit. */
import { connect } from "@ordomq/client";
import { LocalCluster } from "@ordomq/local-cluster";
import { scratchDirectory, until } from "./basics.js";
import { launch, ORDO } from "./processes.js";

/** Runs `ordo` after a shell command, such as `umask 0`. */
export const ordoAfter = (defer, prelude, args) =>
  launch(defer, "sh", ["-c", `${prelude}; exec "$0" "$@"`, process.execPath, ORDO, ...args]);

/** A name server, and the conf file of a group of one, which `start` runs after a shell command. */
export async function singleNode(defer, settings = {}) {
  const directory = scratchDirectory(defer);
  const cluster = await LocalCluster.prepare({ directory, brokerName: "shop", ordoPath: ORDO, nodes: 1, settings });
  defer(() => cluster.stop("SIGKILL"));
  await cluster.start(cluster.nameServers);
  const client = await connect({ nameServers: cluster.nameServerAddresses });
  defer(() => client.close());
  const conf = ["-c", cluster.brokers[0].confPath];
  const start = async (prelude = ":") => {
    const run = ordoAfter(defer, prelude, ["broker", ...conf]);
    await until("the broker serves", () => {
      if (run.child.exitCode !== null) throw new Error(`the broker has ended: ${run.stdout}${run.stderr}`);
      return run.stdout.includes("serving as leader");
    });
    return Object.assign(run, { stop: (signal = "SIGTERM") => (run.child.kill(signal), run.done) });
  };
  const ordo = (...args) => ordoAfter(defer, "umask 0", args).done;
  return { directory, client, conf, start, ordo, n: ["-n", cluster.nameServerAddresses.join(";")] };
}
