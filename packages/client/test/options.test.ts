import { expect } from "chai";
import { consumerSchema, filtersOf, orderingOf } from "../src/consumer/options.js";
import { exactPositionOf, parseOptions } from "../src/options.js";
import { parseProducerOptions } from "../src/producer/options.js";
import { thrownBy } from "./support.js";

const settingsOf = (options) => parseOptions("a consumer", consumerSchema, { group: "billing", ...options });

function expectInvalid(action, text) {
  const { code, message } = thrownBy(action);
  expect(code).to.equal("INVALID_ARGUMENT");
  expect(message).to.contain(text);
}

describe("SDK options", () => {
  it("fills in the documented defaults", () => {
    expect(parseProducerOptions({})).to.deep.equal({ deadlineMs: 30_000, maxBufferedBytes: 512 * 1024 * 1024 });
    expect(settingsOf({})).to.include({ from: "first", prefetch: 4000, broadcast: false, deadlineMs: 30_000 });
  });

  it("names a misspelt option, and each option with a bad value", () => {
    expectInvalid(() => parseProducerOptions({ deadline: 5 }), '"deadline"');
    expectInvalid(() => parseProducerOptions({ deadlineMs: 2 ** 31 }), "deadlineMs: ");
    expectInvalid(() => parseProducerOptions({ checkTransaction: () => "commit" }), "needs a producer group");
    expectInvalid(
      () => settingsOf({ prefetch: 0, orderly: "queue" }),
      'orderly: expected true, false or "key"; prefetch',
    );
  });

  it("takes a time as a Date or as milliseconds, and refuses an invalid Date", () => {
    expect([new Date(1500), 1499.5].map((from) => settingsOf({ from }).from)).to.deep.equal([1500, 1500]);
    expectInvalid(() => settingsOf({ from: new Date("never") }), "from: ");
  });

  it("takes exactly one of an offset and a place", () => {
    expect(exactPositionOf("seek", 0, undefined).at).to.deep.equal({ $case: "offset", value: 0 });
    expect(exactPositionOf("seek", undefined, 0).at).to.deep.equal({ $case: "timeMs", value: 0 });
    expectInvalid(() => exactPositionOf("seek", 0, "last"), "not both");
    expectInvalid(() => exactPositionOf("seek", undefined, undefined), "seek");
  });

  it("orders by key on a strict topic, unless the consumer says otherwise", () => {
    const orderingsOn = (order) =>
      [undefined, true, "key", false].map((orderly) => orderingOf(settingsOf({ orderly }), { order }));
    expect(orderingsOn("strict")).to.deep.equal(["by_key", "by_queue", "by_key", "concurrent"]);
    expect(orderingsOn("normal")).to.deep.equal(["concurrent", "by_queue", "by_key", "concurrent"]);
  });

  it("gives each topic its filter, and refuses subscriptions that are ambiguous", () => {
    expect([...filtersOf(settingsOf({ topics: ["a", { topic: "b", tags: "X" }] }))]).to.deep.equal([
      ["a", { tags: "", sql: "" }],
      ["b", { tags: "X", sql: "" }],
    ]);
    expectInvalid(() => filtersOf(settingsOf({ topics: ["a", "a"] })), "lists a twice");
    expectInvalid(() => filtersOf(settingsOf({ topics: ["a"], tags: "X" })), "cannot be combined");
    expectInvalid(() => filtersOf(settingsOf({ topic: "a", broadcast: true })), "needs an instance name");
  });
});
