import { planTopic } from "@ordomq/protocol";
import { expect } from "chai";
import { decodeEntry, encodeSingle } from "../src/state/entry-data.js";
import { StateMachine } from "../src/state/state-machine.js";

const topic = planTopic("orders", "strict", [{ brokerName: "shop", queues: 2 }]);
const targetQueue = { sessionId: "s", topic: "orders", queueMapId: topic.queueMapId, queueId: 0 };
const billing = { group: "billing", topic: "orders", instance: "" };
const ignored = () => {};

/** Every command runs on a state machine that was just restored from a checkpoint of the one before. */
function machine() {
  let state = new StateMachine("shop", null);
  let index = 0;
  const apply = ($case, value) => {
    state = new StateMachine("shop", state.save());
    let result;
    state.apply(
      ++index,
      decodeEntry(encodeSingle({ timeMs: index }, { $case, value })),
      ignored,
      (it) => (result = it),
    );
    return result.code ?? result.receipts?.map(({ offset }) => offset);
  };
  apply("createTopic", topic);
  apply("openProducer", { sessionId: "s" });
  const store = (firstSequence, count, resolvedBelow = 0) =>
    apply("storeBatch", {
      ...targetQueue,
      firstSequence,
      count,
      resolvedBelow,
      dueAtMs: [],
      transactionGroup: "",
      duplicates: [],
    });
  return {
    apply,
    store,
    progress: () => state.subscriptions.queues(billing)[0],
    length: () => state.topics.get("orders").queueEnds[0],
  };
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

  it("stores nothing below a fence, and the fence says what was stored before it", () => {
    const { apply, store } = machine();
    store(0, 3);
    expect(apply("fenceQueue", { ...targetQueue, nextSequence: 10 })).to.deep.equal([0]);
    expect([store(3, 7), store(10, 1)]).to.deep.equal(["OUT_OF_SEQUENCE", [3]]);
    apply("fenceQueue", { ...targetQueue, nextSequence: 10 });
    expect(store(11, 1), "a late copy of the fence takes nothing back").to.deep.equal([4]);
  });

  it("keeps receipts until the producer has resolved them, and no more than a window of them", () => {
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

  function subscribed() {
    const { apply, store, progress } = machine();
    store(0, 10);
    const subscribe = (start) => apply("subscribe", { ...billing, start, offsets: [] });
    subscribe("first");
    const assign = (owner) => apply("assignQueues", { ...billing, assignments: [{ queueId: 0, owner }] });
    assign("a");
    const ack = (consumerId, epoch, nextOffset, ranges = []) => {
      apply("acknowledge", { ...billing, consumerId, acks: [{ queueId: 0, epoch, nextOffset, ranges }], failures: [] });
      return progress().committedOffset;
    };
    const fail = (offset, attempt, epoch = 1) => {
      const failures = [{ queueId: 0, epoch, offset, attempt, keyHash: 0, delayMs: 5, reason: "" }];
      apply("acknowledge", { ...billing, consumerId: "a", acks: [], failures });
      return progress().attemptOf(offset);
    };
    return { apply, progress, subscribe, assign, ack, fail };
  }

  it("takes acks only from the present assignment, and never moves the committed offset back or past the end", () => {
    const { subscribe, assign, ack } = subscribed();
    expect([ack("a", 1, 4), ack("a", 1, 2), ack("a", 1, 11), ack("b", 1, 6)]).to.deep.equal([4, 4, 4, 4]);
    assign("b");
    assign("a");
    subscribe("last");
    expect([ack("a", 1, 6), ack("a", 3, 6)]).to.deep.equal([4, 6]);
  });

  it("raises the committed offset once the gaps below acknowledged ranges are filled", () => {
    const { ack } = subscribed();
    expect([ack("a", 1, 0, [1, 3, 5, 8]), ack("a", 1, 0, [0, 1]), ack("a", 1, 0, [3, 5])]).to.deep.equal([0, 3, 8]);
  });

  it("counts each failure once, and none from another assignment or after an ack", () => {
    const { ack, fail } = subscribed();
    expect([fail(2, 1), fail(2, 1), fail(2, 5), fail(2, 2, 7), fail(2, 2)]).to.deep.equal([2, 2, 2, 2, 3]);
    ack("a", 1, 3);
    expect([fail(2, 1), fail(10, 1)]).to.deep.equal([1, 1]);
  });

  it("does not carry a reset out again when its request is repeated", () => {
    const { apply, ack, progress } = subscribed();
    const reset = () =>
      apply("resetProgress", { ...billing, offsets: [{ queueId: 0, offset: 2 }], consumerId: "", requestId: "r" });
    reset();
    expect([ack("a", 1, 9), ack("a", 2, 5)]).to.deep.equal([2, 5]);
    reset();
    expect(progress()).to.include({ committedOffset: 5, epoch: 2 });
  });

  it("stops at a command of a newer release, rather than skip it", () => {
    const newerFormat = encodeSingle({ timeMs: 1 }, { $case: "openProducer", value: { sessionId: "s" } }).fill(3, 0, 1);
    const unknownChange = Buffer.from("0103000000fa0500", "hex");
    for (const data of [newerFormat, unknownChange]) expect(() => decodeEntry(data)).to.throw("newer OrdoMQ");
  });
});
