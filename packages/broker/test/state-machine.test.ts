import { planTopic } from "@ordomq/protocol";
import { expect } from "chai";
import { decodeCommand, encodeCommand } from "../src/state/command.js";
import { StateMachine } from "../src/state/state-machine.js";

const topic = planTopic("orders", "strict", [{ brokerName: "shop", queues: 2 }]);
const lane = { sessionId: "s", topic: "orders", layoutId: topic.layoutId, queueId: 0 };
const billing = { group: "billing", topic: "orders" };
const ignored = { onStored() {}, onTopicsChanged() {} };

/** Every command runs on a state machine that was just restored from a checkpoint of the one before. */
function machine() {
  let state = new StateMachine("shop", null);
  let index = 0;
  const apply = ($case, value) => {
    state = new StateMachine("shop", state.save());
    const result = state.apply(++index, decodeCommand(encodeCommand(index, { $case, value })), ignored);
    return result.code ?? result.runs?.map(({ offset }) => offset) ?? result.results;
  };
  apply("createTopic", topic);
  apply("openProducer", { sessionId: "s" });
  const store = (firstSequence, count, settledBelow = 0) =>
    apply("storeBatch", { ...lane, firstSequence, count, settledBelow });
  return { apply, store, length: () => state.topics.get("orders").queueEnds[0] };
}

describe("the state machine", () => {
  it("answers a repeat with the first receipt, and refuses a gap", () => {
    const { store, length } = machine();
    expect([store(0, 3), store(3, 2), store(0, 3), store(6, 1), store(5, 1)]).to.deep.equal([
      [0],
      [3],
      [0],
      "OUT_OF_SEQUENCE",
      [5],
    ]);
    expect(length()).to.equal(6);
  });

  it("stores nothing below a seal, and the seal says what was stored before it", () => {
    const { apply, store } = machine();
    store(0, 3);
    expect(apply("sealLane", { ...lane, nextSequence: 10 })).to.deep.equal([0]);
    expect([store(3, 7), store(10, 1)]).to.deep.equal(["OUT_OF_SEQUENCE", [3]]);
    apply("sealLane", { ...lane, nextSequence: 10 });
    expect(store(11, 1), "a late copy of the seal takes nothing back").to.deep.equal([4]);
  });

  it("keeps receipts until they are settled, and no more than a window of them", () => {
    const { store, length } = machine();
    for (let i = 0; i < 1024; i++) store(i, 1);
    expect([store(0, 1), store(1024, 1)]).to.deep.equal([[0], "LIMIT_EXCEEDED"]);
    expect([store(1024, 1, 1), store(0, 1), store(1, 1)]).to.deep.equal([[1024], "OUT_OF_SEQUENCE", [1]]);
    expect(length()).to.equal(1025);
  });

  it("does not take a closed session for a new one", () => {
    const { apply, store } = machine();
    store(0, 1);
    apply("closeProducers", { sessionIds: ["s"] });
    expect(store(0, 1)).to.equal("SESSION_EXPIRED");
  });

  it("takes acks only from the present lease, and never moves progress back or past the end", () => {
    const { apply, store } = machine();
    store(0, 10);
    apply("subscribe", { ...billing, start: "first" });
    const assign = (owner) => apply("assignQueues", { ...billing, assignments: [{ queueId: 0, owner }] });
    const ack = (consumerId, epoch, nextOffset) => {
      const [result] = apply("acknowledge", { ...billing, consumerId, acks: [{ queueId: 0, epoch, nextOffset }] });
      return `${result.nextOffset}${result.fenced ? " fenced" : ""}`;
    };
    assign("a");
    expect([ack("a", 1, 4), ack("a", 1, 2), ack("a", 1, 11), ack("b", 1, 6)]).to.deep.equal([
      "4",
      "4",
      "4",
      "4 fenced",
    ]);
    assign("b");
    assign("a");
    apply("subscribe", { ...billing, start: "last" });
    expect([ack("a", 1, 6), ack("a", 3, 6)]).to.deep.equal(["4 fenced", "6"]);
  });

  it("stops at a command of a newer release, rather than skip it", () => {
    const newerFormat = encodeCommand(1, { $case: "openProducer", value: { sessionId: "s" } }).fill(2, 0, 1);
    const unknownChange = Buffer.from("0103000000fa0100", "hex");
    for (const data of [newerFormat, unknownChange]) expect(() => decodeCommand(data)).to.throw("newer OrdoMQ");
  });
});
