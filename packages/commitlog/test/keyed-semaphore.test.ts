import { setImmediate as nextTurn } from "node:timers/promises";
import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { KeyedSemaphore } from "../src/keyed-semaphore.js";

describe("the keyed semaphore", () => {
  /** A task is named after its key and a number. `running` holds each that has begun and not ended. */
  function tasksOn(permits) {
    const semaphore = new KeyedSemaphore(permits);
    const running = new Map();
    const begin = async (...names) => {
      for (const name of names) void semaphore.run(name[0], () => new Promise((end) => running.set(name, end)));
      await nextTurn();
      return [...running.keys()];
    };
    const end = async (name) => {
      running.get(name)();
      running.delete(name);
      return begin();
    };
    return { begin, end };
  }

  it("runs all tasks of a key on one permit, which the last of them frees", async () => {
    const { begin, end } = tasksOn(2);
    expect(await begin("a1", "a2", "b1", "c1", "c2")).to.have.members(["a1", "a2", "b1"]);
    expect(await end("a1")).to.have.members(["a2", "b1"]);
    expect(await end("a2")).to.have.members(["b1", "c1", "c2"]);
  });

  it("does not let a key with overlapping tasks starve another", async () => {
    const { begin, end } = tasksOn(1);
    await begin("a1", "b1");
    expect(await begin("a2")).to.deep.equal(["a1"]);
    expect(await end("a1")).to.deep.equal(["b1"]);
    expect(await end("b1")).to.deep.equal(["a2"]);
  });

  it("frees the permit of a task that fails", async () => {
    const semaphore = new KeyedSemaphore(1);
    const error = new Error("unreadable");
    expect(await failureOf(semaphore.run("a", () => Promise.reject(error)))).to.equal(error);
    expect(await semaphore.run("b", async () => "ran")).to.equal("ran");
  });
});
