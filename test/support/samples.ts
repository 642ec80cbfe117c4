/** Runs the sample conf files in configs/ on free ports. */
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@ordomq/client";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { scratchDirectory, until } from "./basics.js";
import { launchOrdo, ROOT } from "./processes.js";

const PORT = /(?<=Port[= ]|127\.0\.0\.1:)\d+/g;

/** A working directory with a copy of one folder of configs/, in which each port stands for a free one. */
export async function withSamples(defer, folder = "") {
  const cwd = scratchDirectory(defer);
  const ports = new Map();
  const onFreePorts = async (text) => {
    for (const port of text.match(PORT) ?? []) if (!ports.has(port)) ports.set(port, await freePort());
    return text.replaceAll(PORT, (port) => ports.get(port));
  };
  const files = readdirSync(join(ROOT, "configs", folder)).flatMap((name) =>
    name.endsWith(".conf") ? join("configs", folder, name) : [],
  );
  for (const file of files) {
    cpSync(join(ROOT, file), join(cwd, file));
    const text = readFileSync(join(ROOT, file), "utf8");
    writeFileSync(
      join(cwd, file),
      await onFreePorts(file.includes("namesrv") ? `${text}httpPort=${4161 + ports.size}\n` : text),
    );
  }
  const nameServer = `127.0.0.1:${ports.get("9876")}`;
  // The disk that the tests run on may be fuller than a server's should be.
  const env = { ...process.env, NAMESRV_ADDR: nameServer, ORDO_DISK_SPACE_WARNING_LEVEL_RATIO: "99" };
  const ordo = (...args) => launchOrdo(defer, args, { cwd, env, input: "" }).done;
  const servers = new Map();
  // However late a server starts, it outlives the clients.
  const kills = [];
  defer(() => Promise.all(kills.map((kill) => kill())));
  const start = async (file, ...flags) => {
    const run = launchOrdo(
      (kill) => kills.push(kill),
      [file.includes("namesrv") ? "namesrv" : "broker", "-c", file, ...flags],
      {
        cwd,
        env,
      },
    );
    servers.set(file, run);
    await until(`${file} has started`, () => / started"/.test(run.stdout) || run.child.exitCode !== null);
    expect(run.stderr).to.equal("");
    return run;
  };
  const stop = (file, signal = "SIGTERM") => (servers.get(file).child.kill(signal), servers.get(file).done);
  /** Starts every file, and returns a client once each node has joined its group. */
  const startAll = async () => {
    await Promise.all(files.map((file) => start(file)));
    const client = await connect({ nameServers: nameServer });
    defer(() => client.close());
    const brokers = files.filter((file) => !file.includes("namesrv"));
    await until(
      "every node has joined",
      async () =>
        (await client.admin.clusterList()).filter(({ commitIndex }) => commitIndex > 0).length === brokers.length,
    );
    return client;
  };
  return { cwd, env, files, onFreePorts, ordo, start, stop, startAll, servers };
}
