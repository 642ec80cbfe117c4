/** `ordo demo` runs the failover scenario on a temporary local cluster, and prints the result. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LocalCluster } from "@ordomq/local-cluster";
import { CliError, pluralize, printLine, stopRequested } from "@ordomq/terminal";
import { countAnomalies } from "../demo/audit.js";
import { fileEvents, orderEvents } from "../demo/events.js";
import { type DemoResult, runScenario } from "../demo/scenario.js";
import { ORDO_PATH } from "../package-info.js";
import { withClient } from "./with-client.js";

export async function demo(file: string | undefined, { count }: { readonly count: number }): Promise<void> {
  const events = file === undefined ? orderEvents(count) : await fileEvents(file);
  const interrupted = stopRequested().then(() => Promise.reject(new CliError("interrupted")));
  const directory = await mkdtemp(join(tmpdir(), "ordo-demo-"));
  const cluster = await LocalCluster.prepare({ directory, brokerName: "demo", ordoPath: ORDO_PATH });
  const run = async (): Promise<DemoResult> => {
    await cluster.start();
    printLine(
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

function report(result: DemoResult): void {
  const { outageMs, sent, failed, received, lost, duplicated, outOfOrder, altered, redelivered, firstFailure } = result;
  const counts = { sent, failed, received, lost, duplicated, "out of order": outOfOrder, altered, redelivered };
  printLine();
  printLine(
    `  ${"outage".padEnd(14)}${outageMs === null ? "no send succeeded after the kill" : `${Math.round(outageMs)} ms`}`,
  );
  for (const [label, count] of Object.entries(counts)) printLine(`  ${label.padEnd(14)}${count}`);
  printLine();
  const anomalies = countAnomalies(result);
  if (anomalies > 0)
    throw new CliError(
      `the demo found ${pluralize(anomalies, "anomaly", "anomalies")}${firstFailure === null ? "" : `; ${firstFailure}`}`,
    );
  printLine("OK: every acknowledged message was stored once, and received in order.");
}
