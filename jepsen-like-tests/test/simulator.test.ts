/**
 * Tests the simulator itself: exact replay, each fault, sweeps, shrinking, and that the planted bugs fit the source.
 */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../test/support/basics.js";
import { launch, ROOT } from "../../test/support/processes.js";
import { BUGS } from "../planted-bugs/bugs.js";
import { check } from "../src/checkers/check.js";
import { eventsOf } from "../src/history/events.js";
import { KEY_WORKLOAD_NAMES } from "../src/history/key-events.js";
import { MEMBER_FAULTS } from "../src/simulator/member-faults.js";
import { FAULTS, scheduleOf } from "../src/simulator/schedule.js";
import { shrink } from "../src/simulator/shrink.js";
import { simulate } from "../src/simulator/simulate.js";

describe("simulator", () => {
  const defer = cleanups();
  const run = (...args) =>
    launch(defer, process.execPath, [`${ROOT}dist/jepsen-like-tests/src/simulator/main.js`, ...args]).done;

  it("replays a seed exactly: in another process, from its saved schedule, and after other runs (long)", async () => {
    const out = scratchDirectory(defer);
    const eventsIn = (name) => readFileSync(join(out, name), "utf8").trim().split("\n").slice(1);
    expect((await run("--seed", "7", "--out", out)).stdout).to.contain("PASS");
    await run("--schedule", join(out, "seed-7.schedule.json"), "--out", out);
    const linesOf = async (seed) => (await simulate(scheduleOf(seed))).events.map((event) => JSON.stringify(event));
    const other = await linesOf(8);
    const first = eventsIn("seed-7.jsonl");
    expect(first.length).to.be.above(500);
    expect(eventsIn("replay.jsonl")).to.deep.equal(first);
    expect(await linesOf(7)).to.deep.equal(first);
    expect(other).to.not.deep.equal(first);
  });

  it("keeps every guarantee under each fault in turn, with two broker groups of 3 nodes and with one of 5 (long)", async () => {
    for (const [groups, nodes] of [
      [2, 3],
      [1, 5],
    ]) {
      const steps = Object.keys(FAULTS).map((fault, lot) => ({
        // A membership change is skipped while the one before it is under way.
        afterMs: fault in MEMBER_FAULTS ? 3000 : 1500,
        fault,
        group: lot % 2,
        aim: "leader",
        forMs: 1200,
        lot,
      }));
      const schedule = {
        version: 1,
        chance: 1,
        groups,
        nodes,
        workload: "ordered",
        fsyncMs: 1,
        deadlineMs: 1500,
        keepMs: 1000,
        retention: nodes === 3 ? "waived" : "forever",
        bucket: nodes === 5,
        steps,
        parting: "crash",
      };
      const { verdict, findings, faults, history } = check(await simulate(schedule));
      expect({ verdict, findings }).to.deep.equal({ verdict: "pass", findings: [] });
      const needTwo = ["split-groups", "slow-calls"];
      // A corruption is skipped if it would leave no healthy majority.
      const expected = nodes === 5 ? Object.keys(FAULTS).filter((kind) => !needTwo.includes(kind)) : needTwo;
      expect(faults.map(({ kind }) => kind)).to.include.members(expected);
      const readBack = [...history.replicas.keys()].map((node) => Math.floor(Number(node.slice(1)) / 100));
      expect(new Set(readBack).size).to.equal(groups);
    }
  });

  it("replaces the leader, and installs a snapshot on a crashed, a wiped and a new node", async () => {
    const steps = [
      { afterMs: 0, fault: "crash", aim: "leader", forMs: 4000, lot: 1 },
      { afterMs: 5000, fault: "wipe", aim: "leader", forMs: 100, lot: 2 },
      { afterMs: 2000, fault: "replace-node", aim: "leader", forMs: 0, lot: 3 },
      { afterMs: 2000, fault: "add-read-replica", aim: "any", forMs: 0, lot: 4 },
    ].map((step) => ({ ...step, group: 0 }));
    const schedule = {
      ...scheduleOf(1, { workload: "ordered" }),
      groups: 1,
      nodes: 3,
      fsyncMs: 1,
      keepMs: 300,
      retention: "waived",
      steps,
      parting: null,
    };
    const { verdict, findings, faults, history } = check(await simulate(schedule));
    expect({ verdict, findings }).to.deep.equal({ verdict: "pass", findings: [] });
    const [crashed, wiped, replaced] = faults.map(({ detail }) => detail.split(" ")[0]);
    expect(eventsOf(history.events, "checkpoint").map(({ node }) => node)).to.deep.equal([crashed, wiped, "n3", "n4"]);
    const changes = eventsOf(history.events, "member").map(({ node, change }) => `${node} ${change}`);
    expect(changes).to.have.members(["n3 added", `${replaced} removed`, "n4 added"]);
    expect([...history.replicas.keys()])
      .to.have.length(4)
      .and.not.include(replaced);
  });

  it("installs snapshots, changes members, archives and reports expiry to consumers in the course of a sweep (long)", async () => {
    const { code, stdout } = await run("--seeds", "20", "--jobs", "1", "--workload", "ordered");
    for (const what of ["membership changes", "snapshots installed", "expiries reported", "archives uploaded"]) {
      expect(stdout).to.match(new RegExp(` [1-9]\\d* ${what}`));
    }
    expect(code, stdout).to.not.equal(1);
  });

  it("fails a seed that outlasts its real time, and goes on to the next", async () => {
    const { SeedWorker } = await import(`${ROOT}dist/jepsen-like-tests/src/simulator/seed-worker.js`);
    // No process starts within a millisecond.
    const worker = new SeedWorker(0.001);
    for (const seed of [1, 2]) {
      const { verdict, reasons } = await worker.run(seed);
      expect({ verdict, reasons }).to.deep.equal({
        verdict: "fail",
        reasons: ["timeout (it ran for 0.001 s of real time)"],
      });
    }
    worker.close();
  });

  for (const workload of KEY_WORKLOAD_NAMES) {
    it(`runs the workload ${workload} while a broker group is down, cut off, and split from the other, with archives (long)`, async () => {
      const steps = ["split-groups", "crash-group", "cut-group"].map((fault, lot) => {
        return { afterMs: 1500, fault, group: lot % 2, aim: "leader", forMs: 600, lot };
      });
      const schedule = {
        ...scheduleOf(1, { workload }),
        groups: 2,
        nodes: 3,
        fsyncMs: 1,
        steps,
        parting: null,
        keepMs: 300,
        bucket: true,
      };
      const { verdict, findings, coverageGaps } = check(await simulate(schedule));
      expect({ verdict, findings, coverageGaps }).to.deep.equal({ verdict: "pass", findings: [], coverageGaps: [] });
    });
  }

  it("runs the workload remoting while the leader crashes, is isolated and loses its answers (long)", async () => {
    const steps = ["crash", "isolate", "lost-acks"].map((fault, lot) => {
      return { afterMs: 2000, fault, group: 0, aim: "leader", forMs: 1500, lot };
    });
    const schedule = { ...scheduleOf(1, { workload: "remoting" }), nodes: 3, fsyncMs: 1, steps, keepMs: null };
    const { verdict, findings, coverageGaps } = check(await simulate({ ...schedule, parting: "crash" }));
    expect({ verdict, findings, coverageGaps }).to.deep.equal({ verdict: "pass", findings: [], coverageGaps: [] });
  });

  it("shrinks a failing schedule to the step that matters", async () => {
    const { fault } = scheduleOf(7).steps.findLast((step) => step.fault);
    expect(scheduleOf(7).steps.length).to.be.above(3);
    const shrunk = await shrink(7, async ({ steps }) => steps.every((step) => step.fault !== fault));
    expect(shrunk.steps).to.have.length(1);
    expect(shrunk.steps[0]).to.include({ fault, afterMs: 0 });
  });

  it("has planted bugs that still fit the source", () => {
    for (const { name, file, right } of BUGS) {
      expect(readFileSync(`${ROOT}packages/${file}`, "utf8").split(right), name).to.have.length(2);
    }
  });
});
