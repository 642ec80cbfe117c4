import { mkdtemp, rm } from "node:fs/promises";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { LocalCluster } from "@ordomq/toolkit";
// The built package, as applications get it.
import { type Client, connect } from "ordomq";

/** Runs a benchmark on a real 3-node group with default settings. It returns whether its targets were met. */
export async function withGroup(run: (cluster: LocalCluster, client: Client) => Promise<boolean>): Promise<void> {
  const directory = await mkdtemp(join(tmpdir(), "ordo-bench-"));
  const ordoPath = fileURLToPath(new URL("../dist/cli/src/main.js", import.meta.url));
  const group = await LocalCluster.prepare({ directory, brokerName: "bench", ordoPath });
  console.log(
    `Node ${process.version}, ${cpus().length} cores (${cpus()[0]?.model}); 3 replicas, fsync on, 1 KiB messages\n`,
  );
  try {
    await group.start();
    const client = await connect({ nameServers: group.nameServerAddresses });
    if (!(await run(group, client))) process.exitCode = 1;
    await client.close();
  } finally {
    await group.stop("SIGKILL");
    await rm(directory, { recursive: true, force: true });
  }
}
