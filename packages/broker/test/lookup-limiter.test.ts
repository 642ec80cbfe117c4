import { expect } from "chai";
import { failureOf, until } from "../../../test/support/basics.js";
import { LookupLimiter } from "../src/storage/lookup-limiter.js";

describe("the lookup limiter", () => {
  it("runs a few lookups at once and in order, and refuses one when too many wait", async () => {
    const limiter = new LookupLimiter(2, 2);
    const begun = [];
    const run = (i) => limiter.run(() => new Promise((resolve, reject) => begun.push({ i, resolve, reject })));
    const lookups = [0, 1, 2, 3].map(run);
    expect(await failureOf(run(4))).to.include({ code: "UNAVAILABLE" });
    await until("the first two have begun", () => begun.length >= 2);
    expect(begun).to.have.length(2);

    begun[0].reject(new Error("corrupt"));
    await failureOf(lookups[0]);
    void run(5);
    begun[1].resolve();
    await until("the next two have begun", () => begun.length === 4);
    begun[2].resolve();
    await until("the last has begun", () => begun.length === 5);
    expect(begun.map(({ i }) => i)).to.deep.equal([0, 1, 2, 3, 5]);
  });
});
