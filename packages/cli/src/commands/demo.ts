import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CliError, counted, LocalCluster, say, stopRequested } from "@ordomq/toolkit";
import { faultsIn } from "../demo/audit.js";
import { fileEvents, orderEvents } from "../demo/events.js";
import { type Observed, runScenario } from "../demo/scenario.js";
import { ORDO_PATH } from "../ordo-path.js";
import { withClient } from "./with-client.js";

export async function demo(file: string | undefined, { count }: { readonly count: number }): Promise<void> {
  const events = file === undefined ? orderEvents(count) : await fileEvents(file);
  const interrupted = stopRequested().then(() => Promise.reject(new CliError("interrupted")));
  const directory = await mkdtemp(join(tmpdir(), "ordo-demo-"));
  const cluster = await LocalCluster.prepare({ directory, brokerName: "demo", ordoPath: ORDO_PATH });
  const run = async (): Promise<Observed> => {
    await cluster.start();
    say(
      `Started a name server and a broker group of ${cluster.brokers.map(({ name, pid }) => `${name} (pid ${pid})`).join(", ")}.`,
    );
    return withClient({ namesrvAddr: cluster.nameServerAddresses }, (client) => runScenario(cluster, client, events));
  };
  try {
    report(await Promise.race([run(), interrupted]));
  } finally {
    await cluster.stop("SIGKILL");
    await rm(directory, { recursive: true, force: true });
  }
}

function report(observed: Observed): void {
  const { outageMs, sent, failed, received, lost, duplicated, outOfOrder, altered, redelivered, firstFailure } =
    observed;
  const counts = { sent, failed, received, lost, duplicated, "out of order": outOfOrder, altered, redelivered };
  say();
  say(
    `  ${"outage".padEnd(14)}${outageMs === null ? "no send succeeded after the kill" : `${Math.round(outageMs)} ms`}`,
  );
  for (const [label, count] of Object.entries(counts)) say(`  ${label.padEnd(14)}${count}`);
  say();
  const faults = faultsIn(observed);
  if (faults > 0)
    throw new CliError(`the demo found ${counted(faults, "fault")}${firstFailure === null ? "" : `; ${firstFailure}`}`);
  say("OK: every acknowledged message was stored once, and received in order.");
}
