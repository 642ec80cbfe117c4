import { expect } from "chai";
import { TimeSlicer } from "../src/time-slicer.js";

describe("TimeSlicer", () => {
  it("resumes a quiet consumer after one slice of a busy one, however many workers that has", async () => {
    const clock = { nowMs: 0, now: () => clock.nowMs, defer: (action) => setImmediate(() => action()) };
    const slicer = new TimeSlicer(clock);
    const resumed = [];
    const wait = async (owner) => {
      await slicer.nextSlice(owner);
      resumed.push(owner.name);
      clock.nowMs += 5;
    };
    const busy = { name: "busy" };
    await Promise.all([wait(busy), wait(busy), wait(busy), wait({ name: "quiet" })]);
    expect(resumed).to.deep.equal(["busy", "quiet", "busy", "busy"]);
  });
});
