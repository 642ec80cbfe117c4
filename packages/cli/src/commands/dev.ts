import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { LocalCluster, say, stopRequested } from "@ordomq/toolkit";
import { ORDO_PATH } from "../ordo-path.js";
import { withClient } from "./with-client.js";

export interface DevOptions {
  readonly dir?: string;
  readonly port: number;
}

export async function dev({ dir, port }: DevOptions): Promise<void> {
  const stopping = stopRequested();
  const directory = dir === undefined ? await mkdtemp(join(tmpdir(), "ordo-dev-")) : resolve(dir);
  const cluster = await LocalCluster.prepare({
    directory,
    brokerName: "dev",
    nameServerPorts: [port],
    settings: { slaveReadEnable: true },
    ordoPath: ORDO_PATH,
  });
  const address = cluster.nameServerAddresses.join(";");
  // Signal handlers alone keep no process alive, and the user may kill every server.
  const keepAlive = setInterval(() => {}, 60_000);
  let running = true;
  try {
    await cluster.start();
    const leader = await withClient({ namesrvAddr: cluster.nameServerAddresses }, (client) => cluster.leader(client));
    say(`Name server  ${address}`);
    for (const broker of cluster.brokers)
      say(`Broker ${broker.name}    pid ${broker.pid}${broker === leader ? " (leader)" : ""}`);
    say(`Files        ${directory}${dir === undefined ? " (removed on exit; --dir keeps them)" : ""}`);
    say();
    say(`  echo hello | ordo produce -n ${address} -t greetings`);
    say(`  ordo consume -n ${address} -t greetings -g me --from first`);
    say();
    say("Ready. Ctrl-C stops it.");
    for (const server of [...cluster.nameServers, ...cluster.brokers]) {
      const command = cluster.brokers.includes(server) ? "broker" : "namesrv";
      void server.exit.then(
        () => running && say(`${server.name} has stopped. To bring it back: ordo ${command} -c ${server.confPath}`),
      );
    }
    await stopping;
  } finally {
    running = false;
    clearInterval(keepAlive);
    await cluster.stop("SIGTERM");
    if (dir === undefined) await rm(directory, { recursive: true, force: true });
  }
}
