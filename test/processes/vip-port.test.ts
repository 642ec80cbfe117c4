/** Tests that a conf file which does not ask for the VIP port works whether or not that port is free. */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { launchOrdo } from "../support/processes.js";

const listenOn = (port) => {
  const server = createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(() => server);
};

describe("a broker whose listenPort follows RocketMQ's convention", () => {
  const defer = cleanups();

  it("opens its VIP port, and starts without it if it is taken (long)", async () => {
    let listenPort = 0;
    while (!/9\d1$/.test(`${listenPort}`)) listenPort = (await freePort(true)) + 1;
    const cwd = scratchDirectory(defer);
    const conf = `listenPort=${listenPort}\nhttpPort=off\nnamesrvAddr=127.0.0.1:${listenPort - 1}\nstorePathRootDir=store`;
    writeFileSync(join(cwd, "broker.conf"), conf);
    const start = async () => {
      const run = launchOrdo(defer, ["broker", "-c", "broker.conf"], { cwd });
      await until("it has started", () => (expect(run.stderr).to.equal(""), run.stdout.includes("broker started")));
      return run;
    };
    const first = await start();
    expect(await failureOf(listenOn(listenPort - 2))).to.include({ code: "EADDRINUSE" });
    first.child.kill("SIGKILL");
    await first.done;
    const neighbour = await listenOn(listenPort - 2);
    defer(() => void neighbour.close());
    expect((await start()).stdout).to.contain("running without the VIP port");
  });
});
