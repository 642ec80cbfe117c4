import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { READ_BUDGET_BYTES, SLICE_WORK, WorkScheduler } from "../src/leader/work-scheduler.js";

/** A scheduler whose turns of the event loop the test takes. `task` makes a task that logs its name. */
function setUp() {
  const deferred = [];
  const halted = [];
  const ran = [];
  const clock = { nowMs: 0, now: () => clock.nowMs, defer: (action) => deferred.push(action) };
  const scheduler = new WorkScheduler({ clock, halt: (cause) => halted.push(cause) }, { addListener: () => {} });
  const task = (name, work) => () => {
    ran.push(name);
    return work;
  };
  /** Returns the names of the tasks that have run since the last call, and before the next turn. */
  const turn = async () => {
    await Promise.resolve();
    const names = ran.splice(0);
    for (const action of deferred.splice(0)) action();
    return names;
  };
  return { scheduler, clock, deferred, halted, ran, task, turn };
}

const count = (names, name) => names.filter((each) => each === name).length;

describe("the leader's work scheduler", () => {
  it("runs a lone task at once, and schedules no turn for it", () => {
    const { scheduler, deferred, ran, task } = setUp();
    scheduler.run("produce", "a", task("send", 10));
    expect([ran, deferred]).to.deep.equal([["send"], []]);
  });

  it("lets clients that prefetch use only a part of the memory budget", () => {
    const { scheduler } = setUp();
    const prefetchers = [{}, {}, {}, {}];
    for (const client of prefetchers) {
      scheduler.markPrefetching(client);
      scheduler.hold(client, READ_BUDGET_BYTES.prefetching / prefetchers.length);
    }
    scheduler.hold("session", 1);
    expect([scheduler.mayRead(prefetchers[0]), scheduler.mayRead("session")]).to.deep.equal([false, true]);
  });

  it("runs one slice in a turn, and a client's tasks in order", async () => {
    const { scheduler, task, turn } = setUp();
    for (let i = 0; i < 10; i++) scheduler.run("produce", "a", task(i, SLICE_WORK / 4));
    expect([await turn(), await turn(), await turn()]).to.deep.equal([
      [0, 1, 2, 3],
      [4, 5, 6, 7],
      [8, 9],
    ]);
  });

  it("ends a slice by real time if its tasks count too little", async () => {
    const { scheduler, clock, task, turn } = setUp();
    const slow = () => task("slow", 1)((clock.nowMs += SLICE_WORK / 2000));
    for (let i = 0; i < 5; i++) scheduler.enqueue("consume", "a", slow);
    expect(await turn()).to.have.lengthOf(2);
  });

  it("gives clients equal work, whatever the number and size of their tasks", async () => {
    const { scheduler, task, turn } = setUp();
    for (let i = 0; i < 1000; i++) scheduler.enqueue("consume", "large", task("large", 2000));
    for (let i = 0; i < 1000; i++) scheduler.enqueue("consume", "small", task("small", 100));
    const names = [];
    for (let i = 0; i < 20; i++) names.push(...(await turn()));
    expect(100 * count(names, "small")).to.be.closeTo(2000 * count(names, "large"), 2000);
  });

  it("serves a producer in the next slice, however many clients consume", async () => {
    const { scheduler, task, turn } = setUp();
    for (let i = 0; i < 1000; i++) scheduler.enqueue("read", `consumer ${i}`, task("read", 500));
    await Promise.resolve();
    scheduler.run("produce", "producer", task("send", 10));
    expect([...(await turn()), ...(await turn())]).to.include("send");
  });

  it("holds back the reads of a client that has used its memory, and nothing else", async () => {
    const { scheduler, task, turn } = setUp();
    scheduler.hold("a", READ_BUDGET_BYTES.client);
    scheduler.enqueue("read", "a", task("a reads", 1));
    scheduler.enqueue("consume", "a", task("a acknowledges", 1));
    scheduler.enqueue("read", "b", task("b reads", 1));
    expect(await turn()).to.have.members(["a acknowledges", "b reads"]);
    scheduler.hold("a", -1);
    expect(await turn()).to.deep.equal(["a reads"]);
  });

  it("lets only the clients that hold nothing read while the budget is used up", async () => {
    const { scheduler, task, turn } = setUp();
    scheduler.hold("stuck", READ_BUDGET_BYTES.leader);
    scheduler.hold("a", 1);
    for (const client of ["a", "b"]) scheduler.enqueue("read", client, task(client, 1));
    expect(await turn()).to.deep.equal(["b"]);
    scheduler.hold("a", -1);
    expect(await turn()).to.deep.equal(["a"]);
  });

  it("visits a long list over several turns", async () => {
    const { scheduler, task, turn } = setUp();
    scheduler.forEach("background", "a", Array(90).keys(), task("item", SLICE_WORK / 40), task("done", 0));
    const turns = [await turn(), await turn(), await turn()];
    expect(turns.map((names) => count(names, "item"))).to.deep.equal([40, 40, 10]);
    expect(turns[2].at(-1)).to.equal("done");
  });

  it("halts the node on an unexpected error only, and goes on", async () => {
    const { scheduler, halted, task, turn } = setUp();
    const errors = [new OrdoError("NOT_LEADER", "deposed"), new Error("bug")];
    for (const error of errors)
      scheduler.enqueue("consume", "a", () => {
        throw error;
      });
    scheduler.enqueue("consume", "a", task("next", 1));
    expect([await turn(), halted]).to.deep.equal([["next"], [errors[1]]]);
  });

  it("drops its tasks when the leadership ends, and rejects those that wait for a turn", async () => {
    const { scheduler, task, turn } = setUp();
    scheduler.run("produce", "a", () => SLICE_WORK);
    scheduler.run("produce", "a", task("late", 1));
    const waiting = scheduler.turn("background", "a", 1).catch(({ code }) => code);
    scheduler.onLeadershipEnd();
    expect([await waiting, await turn(), await turn()]).to.deep.equal(["NOT_LEADER", [], []]);
  });
});
