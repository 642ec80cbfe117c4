/** Starts real `ordo` processes from dist/, and ends them after the test. */
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { connect } from "@ordomq/client";
import { LocalCluster } from "@ordomq/local-cluster";
import { expect } from "chai";
import { scratchDirectory } from "./basics.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const ORDO = `${ROOT}dist/cli/src/main.js`;

/** Starts a program. `stdout` and `stderr` fill as it runs; `done` resolves once it has ended. */
export function launch(defer, command, args, { input = null, ...options } = {}) {
  const child = spawn(command, args, options);
  const closed = new Promise((resolve) => child.on("close", resolve));
  const run = { child, stdout: "", stderr: "" };
  const done = closed.then((code) => ({ ...run, code }));
  child.stdout.setEncoding("utf8").on("data", (text) => (run.stdout += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (run.stderr += text));
  child.stdin.on("error", () => {});
  if (input !== null) child.stdin.end(input);
  defer(() => (child.kill("SIGKILL"), done));
  return Object.assign(run, { done });
}

export const launchOrdo = (defer, args, options?) => launch(defer, process.execPath, [ORDO, ...args], options);

/** Starts a name server and a broker group as real processes, and connects a client. */
export async function startCluster(defer, { credentials = {}, ...options } = {}) {
  const directory = scratchDirectory(defer);
  const cluster = await LocalCluster.prepare({ directory, brokerName: "shop", ordoPath: ORDO, ...options });
  defer(() => cluster.stop("SIGKILL"));
  await cluster.start();
  const client = await connect({ nameServers: cluster.nameServerAddresses, ...credentials });
  defer(() => client.close());
  await cluster.leader(client);
  return { cluster, client, directory, n: ["-n", cluster.nameServerAddresses.join(";")] };
}

export function expectOneError({ code, stderr }, words) {
  expect(stderr).to.match(/^ordo: [^\n]+\n$/);
  expect(stderr).to.contain(words);
  expect(code).to.equal(1);
}

export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
