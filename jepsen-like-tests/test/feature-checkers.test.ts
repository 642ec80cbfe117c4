/** Gives the checkers of the feature workloads histories that they must pass, and histories that they must fail. */
import { expect } from "chai";
import { check } from "../src/checkers/check.js";
import { HEADER, validEvents } from "./support.js";

const placeOf = (value) => ({ queue: 0, offset: value - 1 });
const handle = (value, fields = {}) => ({
  type: "handle",
  ...placeOf(value),
  audience: "g",
  consumer: "a",
  epoch: 1,
  value,
  attempt: 1,
  succeeds: true,
  wallMs: 1000 * value,
  ...fields,
});

/**
 * Checks a flawless feature workload after `change` has edited it. Message v, from 1 to 12, is at offset v - 1 and time
 * 10 v.
 */
function checked(change) {
  let events = [{ type: "exercise", audiences: ["g"], ordering: "queue", maxRetries: null, retryDelayMs: 100 }];
  for (let value = 1; value <= 12; value++) {
    events.push(
      { type: "offer", value, wanted: true },
      { type: "offered", value, outcome: "done", ...placeOf(value) },
      handle(value),
      { type: "content", value, ...placeOf(value), storedAtMs: 10 * value },
    );
  }
  events.push({ type: "audited" });
  const one = (type, value) => events.find((event) => event.type === type && event.value === value);
  change({
    set: (type, value, fields) => Object.assign(one(type, value), fields),
    drop: (value, ...types) =>
      (events = events.filter((event) => event.value !== value || !types.includes(event.type))),
    add: (...added) => events.push(...added),
  });
  return check({ header: HEADER, events: [...validEvents(), ...events.map((event) => ({ t: 9, ...event }))] });
}

const failsOnce = (h, retry) => (
  h.set("handle", 12, { succeeds: false }),
  h.add(handle(12, { attempt: 2, wallMs: 12_100, ...retry }))
);
const repeated = (h, ordering, aborts, repeats) => {
  h.set("exercise", undefined, { ordering });
  for (let i = 0; i < aborts; i++) h.add(handle(12, { type: "aborted" }));
  for (let i = 0; i < repeats; i++) h.add(handle(12));
};
const half = (h, ...events) => (
  h.set("offer", 12, { half: true }),
  h.add(...events.map((event) => ({ value: 12, ...event })))
);
const reset = (h, offset) =>
  h.add({ type: "reset", id: 0, toMs: 120 }, { type: "wasReset", id: 0, places: [{ queue: 0, offset }] });
const found = (h, ...values) =>
  h.add({ type: "found", value: 3, by: "key", places: values.map((value) => ({ value, ...placeOf(value) })) });
const deadLettered = (h, attempts) => (
  h.set("exercise", undefined, { maxRetries: 1 }),
  h.add({ type: "deadLetter", value: 3, ...placeOf(3), attempts })
);

describe("checkers of the feature workloads", () => {
  for (const [what, kinds, change] of [
    ["a flawless run", [], () => {}],
    ["a retry on time", [], (h) => failsOnce(h, {})],
    ["an aborted call that is repeated", [], (h) => repeated(h, "none", 1, 1)],
    ["a call that is repeated more often than aborted", ["wrong retry"], (h) => repeated(h, "none", 1, 2)],
    ["an orderly call that is repeated in its epoch", ["wrong retry"], (h) => repeated(h, "queue", 1, 1)],
    ["a committed transaction", [], (h) => half(h, { type: "decide", release: true })],
    ["a reset that is honoured", [], (h) => (reset(h, 11), h.add(handle(12, { epoch: 2 })))],
    ["a true look-up", [], (h) => found(h, 3)],
    ["a dead letter at its limit", [], (h) => deadLettered(h, 2)],
    ["a lost message", ["lost write"], (h) => h.drop(12, "content", "handle")],
    [
      "a second copy",
      ["duplicate"],
      (h) => h.add({ type: "content", value: 3, ...placeOf(13), storedAtMs: 130 }, handle(3, placeOf(13))),
    ],
    ["a refused message that is stored", ["refused write seen"], (h) => h.set("offered", 3, { outcome: "refused" })],
    [
      "a batch with another message in it",
      ["broken batch"],
      (h) => [3, 5].map((value) => h.set("offer", value, { batch: 3, queue: value === 3 ? 0 : 1 })),
    ],
    ["a half message that nobody committed", ["decision did not stand"], (h) => half(h)],
    [
      "a rollback that succeeded but had no effect",
      ["decision did not stand"],
      (h) => half(h, { type: "decide", release: true }, { type: "decided", release: false, won: true }),
    ],
    ["an early timer", ["delivered early"], (h) => h.set("offer", 3, { dueAtMs: 3001 })],
    ["an early retry", ["delivered early"], (h) => failsOnce(h, { wallMs: 12_050 })],
    ["an attempt that is not counted", ["wrong retry"], (h) => failsOnce(h, { attempt: 1 })],
    ["an attempt that is counted twice", ["wrong retry"], (h) => failsOnce(h, { attempt: 3 })],
    ["a dead letter before its limit", ["wrong dead letter"], (h) => deadLettered(h, 1)],
    ["a look-up that misses", ["wrong look-up"], (h) => found(h)],
    ["a look-up that finds too much", ["wrong look-up"], (h) => found(h, 3, 4)],
    ["a message that the filter should have stopped", ["filter ignored"], (h) => h.set("offer", 3, { wanted: false })],
    [
      "an instance that is left out",
      ["never delivered"],
      (h) => h.set("exercise", undefined, { audiences: ["g", "h"] }),
    ],
    [
      "a message that passes a failed one",
      ["reordering"],
      (h) => (h.set("handle", 3, { succeeds: false }), h.add(handle(3, { attempt: 2, wallMs: 20_000 }))),
    ],
    [
      "a message that comes after its ack",
      ["progress moved backwards"],
      (h) => h.add({ type: "confirmed", value: 12, epoch: 1 }, handle(12, { epoch: 2 })),
    ],
    ["a reset to the wrong offset", ["wrong reset"], (h) => (reset(h, 10), h.add(handle(12, { epoch: 2 })))],
    ["a reset that brings nothing again", ["wrong reset"], (h) => reset(h, 11)],
  ]) {
    it(`${kinds.length === 0 ? "pass" : "find"} ${what}`, () => {
      const { verdict, findings } = checked(change);
      expect([verdict, findings.map(({ kind }) => kind)]).to.deep.equal([kinds.length === 0 ? "pass" : "fail", kinds]);
    });
  }

  it("call a workload whose topics were not read back inconclusive", () => {
    expect(checked((h) => h.drop(undefined, "audited")).coverageGaps).to.deep.equal([
      "the feature workload's topics were not read back",
    ]);
  });
});
