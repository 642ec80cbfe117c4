/** Runs `ordo` as process 1 of a PID namespace, where signals have no default action, as in a container. */
import { execFileSync, spawnSync } from "node:child_process";
import { closeSync, constants, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { launch, ORDO } from "../support/processes.js";
import { CLUSTER_SECRET } from "../support/secrets.js";

const NAMESPACE = ["--user", "--map-root-user", "--pid", "--fork", "--kill-child"];

describe("ordo as process 1, as in a container", () => {
  const defer = cleanups();
  before(function () {
    if (spawnSync("unshare", [...NAMESPACE, "true"]).status === 0) return;
    console.log("    Skipped, since this user cannot make a PID namespace:");
    this.skip();
  });

  const launchFirst = (args, cwd) => {
    const run = launch(defer, "unshare", [...NAMESPACE, process.execPath, ORDO, ...args], { cwd });
    const { pid } = run.child;
    const signal = (name) =>
      process.kill(Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")), name);
    return Object.assign(run, { signal });
  };

  /** A read of a pipe that nobody writes to holds its thread, as a read of a hung disk does. */
  const hang = (path) => {
    execFileSync("mkfifo", [`${path}.pipe`]);
    renameSync(`${path}.pipe`, path);
  };
  const isBeingRead = (path) =>
    until(`${path} is being read`, () => {
      try {
        const writer = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
        defer(() => closeSync(writer));
        return true;
      } catch {
        return false;
      }
    });

  const prepareBroker = async () => {
    const cwd = scratchDirectory(defer);
    const ports = `listenPort=${await freePort()}\nnamesrvAddr=127.0.0.1:${await freePort()}`;
    writeFileSync(join(cwd, "b.conf"), `${ports}\nstorePathRootDir=store\nclusterSecretFile=secret`);
    writeFileSync(join(cwd, "secret"), CLUSTER_SECRET);
    return { secret: join(cwd, "secret"), start: () => launchFirst(["broker", "-c", "b.conf"], cwd) };
  };
  const started = (run) => until("the broker has started", () => run.stdout.includes("broker started"));

  it("ends a command on SIGINT", async () => {
    const cwd = scratchDirectory(defer);
    hang(join(cwd, "b.conf"));
    const run = launchFirst(["check", "b.conf"], cwd);
    await isBeingRead(join(cwd, "b.conf"));
    run.signal("SIGINT");
    expect((await run.done).code).to.equal(130);
  });

  it("stops a broker in good order on SIGTERM, and passes a failure's exit code on (long)", async () => {
    const { start } = await prepareBroker();
    const run = start();
    await started(run);
    expect((await start().done).code).to.equal(1);
    run.signal("SIGTERM");
    expect((await run.done).code).to.equal(0);
    expect(run.stdout).to.contain('"msg":"stopped"');
  });

  it("ends a broker whose disk hangs, whether it has started or not (long)", async () => {
    const [starting, running] = [await prepareBroker(), await prepareBroker()];
    hang(starting.secret);
    const runs = [starting.start(), running.start()];
    await started(runs[1]);
    hang(running.secret);
    await Promise.all([isBeingRead(starting.secret), isBeingRead(running.secret)]);
    for (const run of runs) run.signal("SIGTERM");
    for (const { code, stdout } of await Promise.all(runs.map(({ done }) => done))) {
      expect(stdout).to.contain("the disk may be hung");
      expect(code).to.equal(137);
    }
  });
});
