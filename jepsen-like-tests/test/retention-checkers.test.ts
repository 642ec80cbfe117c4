/** Shows that the checkers of retention and archives find each anomaly, and pass a flawless history. */
import { expect } from "chai";
import { checkedAfter, validEvents } from "./support.js";

const kindsOf = ({ findings }) => findings.map(({ kind }) => kind);

describe("the checkers of the workload backlogs", () => {
  /** Messages 1 to 4 go to the topic "aged", and 5 to 8 to "sized". Message 2 is a dead letter for 2 s. */
  function backlogEvents() {
    const events = [
      { t: 0, type: "limited", topic: "aged", keepMs: 1000, audiences: ["g"] },
      { t: 0, type: "limited", topic: "sized", keepBytes: 1300, audiences: ["g"] },
    ];
    for (let value = 1; value <= 8; value++) {
      events.push(
        { t: 10 * value, type: "publish", topic: value <= 4 ? "aged" : "sized", value, bytes: 500 },
        { t: 10 * value + 1, type: "published", value, queue: 0, offset: (value - 1) % 4 },
      );
    }
    for (let value = 1; value <= 8; value++) {
      const result = value === 2 ? "deadLettered" : "done";
      events.push({ t: value === 4 ? 1500 : 100, type: "processed", audience: "g", value, result });
    }
    events.push(
      { t: 200, type: "expired", topic: "sized", queue: 0, offset: 2 },
      { t: 1600, type: "expired", topic: "aged", queue: 0, offset: 4 },
      { t: 2100, type: "processed", audience: "g", value: 2, result: "redriven" },
      { t: 2200, type: "audited" },
    );
    return [...validEvents(), ...events];
  }
  const checked = (change) => checkedAfter(backlogEvents(), change);

  it("pass a flawless run", () => {
    expect(checked(() => {})).to.deep.include({ verdict: "pass", findings: [] });
  });

  const aged = { type: "expired", topic: "aged" };
  const sized = { type: "expired", topic: "sized" };
  for (const [kind, what, change] of [
    ["expired unacknowledged", "a message that expired before it was handled", ({ one }) => (one(aged).t = 1400)],
    ["expired early", "a message that was too young", ({ one }) => Object.assign(one(aged), { t: 500, offset: 3 })],
    ["expired early", "a message that was within the size limit", ({ one }) => (one(sized).offset = 3)],
    ["not expired", "a message that stayed past its time", ({ one }) => (one(aged).offset = 3)],
    ["not expired", "a topic that stayed over its size", ({ one }) => (one(sized).offset = 1)],
    ["lost dead letter", "a dead letter that no redrive had", ({ drop }) => drop({ result: "redriven" })],
    ["never delivered", "a message that was not handled", ({ drop }) => drop({ type: "processed", value: 8 })],
    ["corrupt message", "a changed body", ({ one }) => (one({ type: "processed", value: 8 }).value = null)],
  ]) {
    it(`report ${what} as ${kind}`, () => expect(kindsOf(checked(change))).to.include(kind));
  }

  it("call a run inconclusive in which nothing was held, or no dead letter outlived its original", () => {
    const { verdict, coverageGaps } = checked(({ all }) =>
      all({ type: "processed" }).forEach((each) => (each.t = 100)),
    );
    expect(verdict).to.equal("inconclusive");
    expect(coverageGaps).to.have.length(2);
  });
});

describe("the checkers of a run with archives", () => {
  const archiving = { t: 0, type: "archiving", topic: "chaos", bucket: true };
  const archived = { t: 9, type: "archived", group: 0, topic: "chaos", messages: 40, archives: 2, uploaded: 2 };
  const checked = (change) => checkedAfter([archiving, { ...archived }, ...validEvents()], change);

  it("pass a run that was read back from its archives", () => {
    expect(checked(() => {}).verdict).to.equal("pass");
  });

  for (const [gap, change] of [
    ["not every broker group was read back from its archives", ({ drop }) => drop({ type: "archived" })],
    ["nothing was read from the bucket", ({ one }) => (one({ type: "archived" }).uploaded = 0)],
    ["no topic of the workload was read from an archive", ({ before }) => before({ type: "end" }, { type: "audited" })],
  ]) {
    it(`call a run inconclusive if ${gap}`, () => {
      const { verdict, coverageGaps } = checked(change);
      expect(verdict).to.equal("inconclusive");
      expect(coverageGaps).to.include(gap);
    });
  }

  it("report a queue whose size is not that of its messages, or differs between replicas", () => {
    const kindsWith = (sizes, ...events) =>
      kindsOf(
        checked(({ all, before }) => {
          before({ type: "end" }, ...events);
          for (const read of all({ type: "read" })) read.bodyBytes = 60_000;
          const size = { type: "size", queue: 0, offset: 0, end: 60 };
          before({ type: "end" }, ...sizes.map((bytes, i) => ({ ...size, source: `n${i}`, bytes })));
        }),
      );
    expect(kindsWith([63_000, 63_000])).to.deep.equal([]);
    for (const sizes of [[63_000, 63_001], [59_000], [67_000]]) expect(kindsWith(sizes)).to.deep.equal(["wrong size"]);
    expect(kindsWith([67_000], { type: "rocketmq" })).to.deep.equal([]);
    expect(kindsWith([74_000], { type: "rocketmq" })).to.deep.equal(["wrong size"]);
  });

  it("report an expiry of unacknowledged messages, unless the topic waives that", () => {
    const missed = { type: "missed", consumer: "c0", queue: 0, offset: 1, count: 1 };
    const kindsWith = (holds) =>
      kindsOf(
        checkedAfter(validEvents(), ({ before }) =>
          before({ type: "end" }, { type: "retention", keepMs: 0, holds }, missed),
        ),
      );
    expect(kindsWith(true)).to.include("expired unacknowledged");
    expect(kindsWith(false)).to.not.include("expired unacknowledged");
  });
});
