/** Tests the entries that a leader can propose on a state that changes before they are applied. */
import { encodeRecord, planTopic, splitRecords } from "@ordomq/protocol";
import { expect } from "chai";
import { decodeEntry, encodeShared, NO_RECORDS } from "../src/state/entry-data.js";
import { StateMachine } from "../src/state/state-machine.js";

const [orders, ledger] = ["orders", "ledger"].map((name) =>
  planTopic(name, "strict", [{ brokerName: "shop", queues: 1 }]),
);
const billing = { group: "billing", topic: "orders", instance: "" };
const recordsOf = (...ids) =>
  Buffer.concat(ids.map((messageId) => encodeRecord({ messageId, keys: [], properties: {}, bornAtMs: 1 }, "")));

/** Every entry is applied to a state that was just restored from a checkpoint. The consumer "me" owns three messages. */
function machine() {
  let state = new StateMachine("shop", null);
  let index = 0;
  const apply = (...operations) => {
    const stamp = { timeMs: ++index, clockUncertaintyMs: 0, behindMs: 0, leapMs: 0 };
    const list = operations.map(([$case, value, records = NO_RECORDS]) => ({ change: { $case, value }, records }));
    const results = [];
    state.apply(
      index,
      decodeEntry(encodeShared(stamp, list)),
      () => {},
      (result) => results.push(result),
    );
    state = new StateMachine("shop", state.save());
    return results[0].code;
  };
  const assign = (owner) => apply(["assignQueues", { ...billing, assignments: [{ queueId: 0, owner }] }]);
  for (const topic of [orders, ledger]) apply(["createTopic", topic]);
  state.topics.get("orders").queueEnds[0] = 3;
  apply(["subscribe", { ...billing, start: "first", offsets: [] }]);
  assign("me");
  /** Acknowledges the range, with one message for the local topic and three for the outbox of another. */
  const emit = (ranges, queueMapId = ledger.queueMapId) => {
    const ack = { queueId: 0, epoch: 1, nextOffset: 0, ranges };
    const localTargets = [{ topic: "ledger", queueMapId, queueIds: [0] }];
    const placements = [{ position: 2, brokerName: "", dueAtMs: 9 }];
    return apply(
      [
        "ackAndEmit",
        { subscriber: billing, sourceTopic: "orders", consumerId: "me", ack, localTargets, repeatedRanges: [] },
      ],
      ["storeEmitted", { topic: "ledger", queueId: 0, count: 1 }, recordsOf("local")],
      [
        "addToOutbox",
        { target: "far", targetRevision: 0, hosts: ["bank"], count: 3, placements, sourceVersion: 5 },
        recordsOf("a", "b", "c"),
      ],
    );
  };
  const effects = () => ({
    acked: state.subscriptions.queues(billing)[0].acked.count,
    stored: state.topics.endsOf("ledger")[0],
    waiting: state.outbox.get("far")?.messages ?? 0,
  });
  const advance = (fields) => apply(["advanceOutbox", { target: "far", kept: [], droppedItems: 0, ...fields }]);
  return { apply, assign, emit, effects, advance, outbox: () => state.outbox };
}

describe("an entry with an ack and emitted messages", () => {
  it("takes effect once, and not at all if some of its offsets are acknowledged", () => {
    const { emit, effects } = machine();
    expect([emit([0, 2]), emit([0, 2]), emit([1, 3])]).to.deep.equal([undefined, "ALREADY_DECIDED", "ALREADY_DECIDED"]);
    expect(effects()).to.deep.equal({ acked: 2, stored: 1, waiting: 3 });
  });

  it("has no effect once the queue has another epoch, or the local topic would refuse a send", () => {
    const { apply, assign, emit, effects } = machine();
    expect(emit([0, 1], "other")).to.equal("LAYOUT_CHANGED");
    apply(["setWritable", false]);
    expect(emit([0, 1])).to.equal("LAYOUT_CHANGED");
    apply(["setWritable", true]);
    assign("me");
    expect(emit([0, 1])).to.equal("QUEUE_LOST");
    expect(effects()).to.deep.equal({ acked: 0, stored: 0, waiting: 0 });
  });
});

describe("the state of an outbox", () => {
  it("keeps what a round did not store ahead of later messages, and numbers the next round above it", () => {
    const { emit, advance, outbox } = machine();
    emit([0, 1]);
    advance({ next: ledger });
    emit([1, 2]);
    advance({ ends: 7 });
    advance({ droppedItems: 1 });
    const topic = { ...ledger, retention: undefined, creationId: undefined };
    expect(outbox().get("far")).to.deep.include({ messages: 6, round: { firstSequence: 0, items: 1, topic } });
    advance({ ends: 0, kept: [1, 3], next: ledger });
    const { items, round } = outbox().get("far");
    expect(round).to.include({ firstSequence: 3, items: 2 });
    expect(splitRecords(items[0].records)).to.deep.equal([recordsOf("b"), recordsOf("c")]);
    expect(items[0].placements[0]).to.include({ position: 1, dueAtMs: 9 });
    const holds = () => [4, 5].map((version) => outbox().holdsEmitsOf(billing, version));
    expect(holds()).to.deep.equal([false, true]);
    advance({ ends: 3 });
    expect(holds()).to.deep.equal([false, false]);
    expect(outbox().bytes).to.equal(0);
  });
});
