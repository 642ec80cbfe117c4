/** Tests the checkers on histories of RocketMQ's clients, which have weaker guarantees than the SDK. */
import { expect } from "chai";
import { RunProgress } from "../src/history/run-progress.js";
import { checkedAfter } from "./support.js";

const NODES = ["n0", "n1"];
const COUNT = 80;
const LAST = { type: "readingBegins" };
const send = (value, fields = {}) => ({ type: "send", producer: "p0", key: "k1", value, ...fields });
const fail = (value) => ({ type: "fail", value, outcome: "unknown", code: "timeout" });
const deliver = (value, offset, epoch = 1) => ({ type: "deliver", consumer: "c0", queue: 0, epoch, offset, value });

/** Messages 1 to 80 at offsets 0 to 79, on two message groups in turn, while each node is killed. */
function validEvents() {
  const events = [];
  const add = (event) => events.push({ t: events.length, ...event });
  add({ type: "rocketmq" });
  for (const [id, node] of NODES.entries()) {
    add({ type: "fault", id, kind: "kill-each", detail: node });
    add({ type: "leader", node: NODES[1 - id], term: id + 2 });
    for (let value = 40 * id + 1; value <= 40 * id + 40; value++) {
      add(send(value, { producer: `p${value % 2}`, key: `k${value % 2}` }));
      add({ type: "ack", value, queue: 0, offset: value - 1 });
      add({ ...deliver(value, value - 1), consumer: value % 3 === 0 ? "c0" : "c1" });
    }
    add({ type: "faultEnd", id });
  }
  add(LAST);
  for (const source of NODES) {
    add({ type: "read", source, queue: 0, offset: 0, values: Array.from({ length: COUNT }, (_, i) => i + 1) });
    add({ type: "readBack", source });
  }
  add({ type: "end" });
  return events;
}

const checked = (change) => checkedAfter(validEvents(), change);

function append({ all, before }, ...values) {
  for (const read of all({ type: "read" })) read.values.push(...values);
  before(LAST, ...values.map((value, i) => deliver(value, COUNT + i)));
}

function postpone({ one, drop, before }, value, untilSendOf) {
  const delivery = one({ type: "deliver", value });
  drop({ type: "deliver", value });
  before({ type: "send", value: untilSendOf }, delivery);
}

const acked = (value, offset) => [send(value), { type: "ack", value, queue: 0, offset }];

describe("the checkers, on a run of RocketMQ's clients,", () => {
  for (const [what, change] of Object.entries({
    "a flawless run": () => {},
    "one message group that overtakes another": (h) => postpone(h, 5, 7),
    "a failed send that is not stored": (h) => (h.before(LAST, send(81), fail(81), ...acked(82, 80)), append(h, 82)),
    "a failed send that is stored after the next": (h) => {
      h.before(LAST, send(81), fail(81), ...acked(82, 80));
      append(h, 82, 81);
    },
    "messages that are redelivered": (h) => h.before(LAST, deliver(77, 76, 2), deliver(79, 78, 2)),
  })) {
    it(`pass ${what}`, () => {
      const { verdict, findings, coverageGaps } = checked(change);
      expect({ verdict, findings, coverageGaps }).to.deep.equal({ verdict: "pass", findings: [], coverageGaps: [] });
    });
  }

  for (const [what, kinds, change] of [
    ["an acknowledged send that is gone", ["lost write"], (h) => h.all({ type: "read" }).map((r) => r.values.pop())],
    ["an acknowledged send that is stored twice", ["duplicate"], (h) => append(h, 79)],
    [
      "a failed send that is stored twice",
      ["duplicate"],
      (h) => (h.before(LAST, send(81), fail(81)), append(h, 81, 81)),
    ],
    [
      "acknowledged sends that are stored out of order",
      ["reordering"],
      (h) => (h.before(LAST, ...acked(81, 81), ...acked(82, 80)), append(h, 82, 81)),
    ],
    ["a message that is handled before its predecessor", ["reordering"], (h) => postpone(h, 5, 8)],
    ["a handler that goes back without a new attempt", ["reordering"], (h) => h.before(LAST, deliver(5, 4))],
    ["a message that is skipped", ["reordering", "never delivered"], (h) => h.drop({ type: "deliver", value: 5 })],
    ["a last message that nobody gets", ["never delivered"], (h) => h.drop({ type: "deliver", value: 79 })],
  ]) {
    it(`find ${what}`, () => {
      const { verdict, findings } = checked(change);
      expect([verdict, findings.map(({ kind }) => kind)]).to.deep.equal(["fail", kinds]);
    });
  }

  const late = (events) => events.filter(({ value }) => value > 40);
  for (const [gap, change] of Object.entries({
    "not every node was killed: n1": (h) => (h.one({ type: "fault", id: 1 }).detail = "n0"),
    "no kill caused an election": (h) => (h.drop({ type: "leader" }), h.before(LAST, send(81), fail(81))),
    "p1 made no progress after kill 2, of n1": (h) =>
      late(h.all({ producer: "p1" })).forEach(({ value }) => h.drop({ type: "ack", value })),
    "the consumers made no progress after kill 1, of n0": (h) =>
      h.all({ type: "deliver" }).forEach((d) => (d.t += 500)),
    "fewer than two consumers handled messages once every node had been killed": (h) =>
      late(h.all({ type: "deliver" })).forEach((delivery) => (delivery.consumer = "c0")),
  })) {
    it(`call it inconclusive: ${gap}`, () => {
      const { verdict, coverageGaps } = checked(change);
      expect([verdict, coverageGaps]).to.deep.equal(["inconclusive", [gap]]);
    });
  }

  it("are not called before a message that was overtaken has been delivered", () => {
    const progress = new RunProgress();
    const markers = new Map([[0, 2]]);
    for (const event of [{ type: "rocketmq" }, deliver(1, 0), deliver(3, 2)]) progress.add(event);
    expect(progress.hasDelivered(markers)).to.equal(false);
    progress.add(deliver(2, 1));
    expect(progress.hasDelivered(markers)).to.equal(true);
  });
});
