/** Gives the checkers of the workload `remoting` histories that they must pass, and histories that they must fail. */
import { expect } from "chai";
import { checkedAfter, validEvents } from "./support.js";

const AUDIENCES = [
  { name: "orderly", queues: [0], orderly: true },
  { name: "concurrent", queues: [2], orderly: false },
];
const HALF = 11;
const RETRIED = 12;
const END = { type: "audited" };

const handle = (audience, value, queue, offset, fields = {}) => {
  const attempt = { consumer: "a", epoch: 1, attempt: 1, succeeds: true, wallMs: 0 };
  return { type: "handle", audience, value, queue, offset, ...attempt, ...fields };
};
const locked = (consumer, t, connection = 1) => ({ type: "locked", t, consumer, queue: 0, connection, forMs: 3000 });
const unlock = (connection) => ({ type: "unlock", id: 1, consumer: "a", queues: [0], connection });
const commit = (offset, outcome = "done") => ({ type: "commit", audience: "pulling", queue: 0, offset, outcome });
const position = (offset) => ({ type: "position", audience: "pulling", queue: 0, offset });
const heartbeat = (t, connection) => ({ type: "heartbeat", t, consumer: "a", connection, tookMs: 1 });
const members = (t, consumers) => ({ type: "members", t, audience: "orderly", consumers, tookMs: 1 });

/** Messages 1 to 6 are pipelined to queue 0. Messages 11 to 16 go to queue 2, one after the other. */
function checked(change) {
  const events = [{ type: "remoting", audiences: AUDIENCES, maxRetries: 1, memberMs: 12_000 }];
  const offsets = [0, 1, 2, 3, 4, 5];
  const stored = (value, queue, offset) => [
    { type: "offered", value, outcome: "done" },
    { type: "content", value, queue, offset, storedAtMs: 0 },
  ];
  events.push({ type: "joined", audience: "orderly", consumer: "a" });
  for (const offset of offsets)
    events.push({ type: "offer", value: offset + 1, wanted: true, queue: 0, connection: 1 });
  for (const offset of offsets) events.push(...stored(offset + 1, 0, offset), handle("orderly", offset + 1, 0, offset));
  for (const offset of offsets) {
    const value = offset + 11;
    const how = value === HALF ? { half: true } : { queue: 2, connection: value };
    events.push({ type: "offer", value, wanted: true, ...how }, ...stored(value, 2, offset));
    events.push(handle("concurrent", value, 2, offset, { succeeds: value !== RETRIED }));
  }
  events.push({ type: "decide", value: HALF, release: true }, handle("concurrent", RETRIED, 4, 0, { attempt: 2 }), END);
  return checkedAfter([...validEvents(), ...events.map((event) => ({ t: 9, ...event }))], change);
}

const adding =
  (...events) =>
  ({ before }) =>
    before(END, ...events);

/** Swaps two stored messages, and their deliveries. */
const swapping =
  (a, b) =>
  ({ all }) => {
    for (const event of [...all({ type: "content" }), ...all({ type: "handle" })])
      if (event.value === a || event.value === b) event.value = a + b - event.value;
  };

const deadLetter = { type: "deadLetter", value: RETRIED, queue: 2, offset: 1, attempts: 2 };

describe("the checkers of the workload remoting", () => {
  const allowed = {
    "a flawless run": () => {},
    "a lock that passes on after it has run out": adding(locked("a", 0), locked("b", 3000)),
    "a lock that passes on after an unlock": adding(locked("a", 0), unlock(1), locked("b", 10)),
    "a lock that passes on after a crash": adding(locked("a", 0), { type: "left", consumer: "a" }, locked("b", 10)),
    "a lock that a late unlock on another connection may end": adding(unlock(2), locked("a", 0), locked("b", 10)),
    "a commit of unknown outcome that takes effect late": adding(commit(2, "unknown"), commit(4), position(2)),
    "a list without a member that changed its connection": adding(heartbeat(10, 1), members(20, []), heartbeat(30, 2)),
    "a dead letter after its last attempt": ({ one, before }) => {
      one({ type: "handle", queue: 4 }).succeeds = false;
      before(END, deadLetter);
    },
  };
  for (const [name, change] of Object.entries(allowed)) {
    it(`pass ${name}`, () => {
      const { verdict, findings, coverageGaps } = checked(change);
      expect({ verdict, findings, coverageGaps }).to.deep.equal({ verdict: "pass", findings: [], coverageGaps: [] });
    });
  }

  const forbidden = [
    ["pipelined sends that are swapped", "reordering", swapping(2, 3)],
    ["a send that is stored before an acknowledged one", "reordering", swapping(14, 15)],
    ["a send in another queue", "reordering", ({ one }) => (one({ type: "offer", value: 2 }).queue = 1)],
    ["an orderly consumer that goes back", "reordering", adding(handle("orderly", 1, 0, 0))],
    ["a skipped message", "never delivered", ({ drop }) => drop({ type: "handle", value: 6 })],
    ["a lost retry", "never delivered", ({ drop }) => drop({ type: "handle", queue: 4 })],
    ["an early dead letter", "wrong dead letter", adding(deadLetter)],
    ["a delivered rollback", "decision did not stand", ({ one }) => (one({ type: "decide" }).release = false)],
    ["a lost commit of a transaction", "lost write", ({ drop }) => drop({ type: "content", value: HALF })],
    ["two holders of a lock", "two owners", adding(locked("a", 0), locked("b", 2999))],
    ["an unlock that overtakes on its connection", "two owners", adding(unlock(1), locked("a", 0), locked("b", 10))],
    ["a forgotten offset", "progress moved backwards", adding(commit(2), commit(4), position(2))],
    ["a skipped backlog", "poll skip", adding(commit(2), position(6))],
    ["a partial list", "missing member", adding(heartbeat(10, 1), members(20, ["b"]), heartbeat(30, 1))],
  ];
  for (const [name, kind, change] of forbidden)
    it(`report ${name}`, () => expect(checked(change).findings.map((each) => each.kind)).to.deep.equal([kind]));

  it("find a run inconclusive if no retry was delivered", () => {
    const { coverageGaps } = checked(({ one }) =>
      Object.assign(one({ type: "handle", queue: 4 }), { queue: 2, offset: 1 }),
    );
    expect(coverageGaps).to.deep.equal(["no message came from a retry queue"]);
  });
});
