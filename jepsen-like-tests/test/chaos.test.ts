/** Runs `ordo chaos` and `ordo chaos check` as a user does. */
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../../test/support/basics.js";
import { expectOneError, isRunning, launchOrdo } from "../../test/support/processes.js";
import { HEADER, validEvents } from "./support.js";

describe("ordo chaos", () => {
  const defer = cleanups();
  const chaos = (...args) => launchOrdo(defer, ["chaos", ...args]);

  function pidsIn(out) {
    const folder = join(out, "processes");
    const logs = readdirSync(folder).filter((name) => name.endsWith(".log"));
    const text = logs.map((name) => readFileSync(join(folder, name), "utf8")).join("");
    return [...new Set(text.match(/(?<="pid":|"c\d\.)\d+/g))].map(Number);
  }

  function saved(lines) {
    const path = join(scratchDirectory(defer), "history.jsonl");
    writeFileSync(path, lines.map((line) => `${typeof line === "string" ? line : JSON.stringify(line)}\n`).join(""));
    return path;
  }

  it("tries a conf file's settings away from its stores, and on Ctrl-C checks what it has done and leaves nothing running (long)", async () => {
    const directory = scratchDirectory(defer);
    const [conf, out, store] = ["broker.conf", "run", "precious"].map((name) => join(directory, name));
    writeFileSync(
      conf,
      `electionTimeoutMs=900\nlistenPort=1\nstorePathRootDir=${store}\nSTOREPATHCOMMITLOG=${store}\n`,
    );
    const run = chaos("--seed", "1", "--duration", "10m", "--faults", "kill-all", "-c", conf, "--out", out);
    await until("a fault has begun", () => run.stderr.includes("kill-all: n0 n1 n2"));
    await until("sends have piled up", () =>
      /"DEADLINE_EXCEEDED"/.test(readFileSync(join(out, "history.jsonl"), "utf8")),
    );
    run.child.kill("SIGINT");
    const { code, stdout, stderr } = await run.done;
    expect(stdout, stderr).to.match(
      /Replicas read back +n0, n1, n2\n\nINCONCLUSIVE: no anomaly, but .*the run was cut short/,
    );
    expect(code).to.equal(2);
    expect(existsSync(store)).to.equal(false);
    expect(readFileSync(join(out, "processes", "broker-n0.conf"), "utf8")).to.contain("electionTimeoutMs=900");
    expect(pidsIn(out).length).to.be.at.least(9);
    expect(pidsIn(out).filter(isRunning)).to.deep.equal([]);
    expect((await chaos("check", join(out, "history.jsonl")).done).stdout).to.contain("the run was cut short");
    expectOneError(await chaos("--out", out).done, "is not empty");
  });

  it("replaces nodes and installs snapshots, with a topic over two broker groups (long)", async () => {
    const out = scratchDirectory(defer);
    const faults = ["--faults", "behind,replace-node"];
    const run = chaos("--seed", "1", "--groups", "2", "--duration", "10m", ...faults, "--out", out);
    for (const sign of [/ n\d+ has been removed/, / n(10)?[012] has installed a snapshot/]) {
      await until(`it reports ${sign}`, () => sign.test(run.stderr));
    }
    run.child.kill("SIGINT");
    const { stdout, stderr } = await run.done;
    expect(stdout, stderr).to.contain("INCONCLUSIVE: no anomaly, but the run was cut short.");
    const read = /Replicas read back +(.*)/.exec(stdout)[1].split(", ");
    expect([read.filter((node) => node.length === 2).length, read.length]).to.deep.equal([3, 6]);
    expect(pidsIn(out).filter(isRunning)).to.deep.equal([]);
  });

  it("leaves no frozen process behind when its terminal closes (long)", async () => {
    const out = scratchDirectory(defer);
    const run = chaos("--faults", "pause", "--out", out);
    await until("a node is frozen", () => run.stderr.includes("pause: n"));
    run.child.kill("SIGHUP");
    expect((await run.done).code).to.equal(1);
    expect(pidsIn(out).length).to.be.at.least(5);
    await until("its processes are gone", () => !pidsIn(out).some(isRunning));
  });

  it("refuses bad flags and settings before it starts anything (long)", async () => {
    const conf = join(scratchDirectory(defer), "broker.conf");
    writeFileSync(conf, "dLegerSelfId=n0\nelectionTimeoutMs=50\n");
    expectOneError(await chaos("-c", conf).done, "broker.conf:2: electionTimeoutMs must be at least 3 times");
    expectOneError(await chaos("--duration", "24h").done, "lower --duration or --rate");
    expectOneError(await chaos("--groups", "2", "--workload", "pull").done, "runs on one broker group");
    expectOneError(await chaos("--groups", "2", "--workload", "rocketmq").done, "runs on one broker group");
    expectOneError(await chaos("--workload", "rocketmq", "--faults", "kill,pause").done, "takes only these faults");
    expectOneError(await chaos("--faults", "damage-archive").done, "damage-archive needs --archive");
    expectOneError(await chaos("--archive", "--faults", "bucket-slow").done, "bucket-slow needs --bucket");
    expectOneError(await chaos("--bucket", "s3://history").done, "an S3 server on loopback");
    expect((await chaos("--faults", "kill,flood").done).stderr).to.contain('There is no fault "flood"');
    expect((await chaos("--duration", "soon").done).stderr).to.contain("It must be like 90");
  });

  it("check fails a history with an anomaly, and reports its evidence as text", async () => {
    const hostile = "</script><img src=x onerror=alert(1)>\u001B[2J";
    const events = [
      ...validEvents(),
      { t: 9, type: "leader", node: hostile, term: 2 },
      { t: 9, type: "fault", id: 1, kind: hostile, detail: hostile },
    ];
    const path = saved([{ ...HEADER, workload: hostile }, ...events]);
    const { code, stdout } = await chaos("check", path, "--report", `${path}.html`).done;
    expect(stdout).to.contain("FAIL: two leaders in a term").and.not.contain("\u001B");
    expect(code).to.equal(1);
    const page = readFileSync(`${path}.html`, "utf8");
    expect(page).to.contain("both led term 2").and.not.contain("<img");
    expect(page.match(/<\/script>/g)).to.have.length(2);
    expect(page).to.not.match(/<(script|link)[^>]* (src|href)=/);
  });

  it("check calls a run without faults inconclusive, with an exit code of its own", async () => {
    const { code, stdout } = await chaos(
      "check",
      saved([HEADER, ...validEvents().filter(({ type }) => type !== "fault")]),
    ).done;
    expect(stdout).to.contain("INCONCLUSIVE: no anomaly, but no fault had any effect");
    expect(code).to.equal(2);
  });

  it("check names the line that it cannot read", async () => {
    for (const [lines, words] of [
      [validEvents(), ":1: this is not the first line of a history"],
      [[{ ...HEADER, version: 2 }], "format version 2"],
      [[HEADER, '{"t":1,"ty'], ":2: the line is not JSON"],
      [[HEADER, { t: 1, type: "ack", value: 1, queue: 0 }], ":2: offset is wrong"],
    ]) {
      expectOneError(await chaos("check", saved(lines)).done, words);
    }
  });
});
