/** Drives a consumer's session through the broker's API, with no wire protocol, as a new front end would. */
import { encodeRecord } from "@ordomq/protocol";
import { expect } from "chai";
import { setUp } from "../support/orders.js";
import { recordOf } from "../support/valid-requests.js";

const EVENTS = [
  "Opened",
  "Assigned",
  "Revoked",
  "Messages",
  "Acked",
  "Emitted",
  "Failed",
  "Withdrawn",
  "TopicChanged",
  "Closed",
];
const SPEC = {
  group: "billing",
  topic: "orders",
  consumerId: "first",
  instance: "",
  queueIds: [],
  options: { ordering: "by_queue", sharing: "balanced", filter: undefined },
  start: { at: { $case: "edge", value: "first" } },
  prefetch: 8,
  offsetsOnly: false,
};

/**
 * Opens a session on the leader. `next` waits for the listener's next call, checks its name and returns its arguments.
 */
async function open(cluster, fields = {}, congested = false) {
  const { broker } = await cluster.leader();
  const calls = [];
  const methods = EVENTS.map((name) => [`on${name}`, (...args) => calls.push([name, args])]);
  const listener = { congested, mayPublish: (topic) => topic !== "secret", ...Object.fromEntries(methods) };
  const session = broker.api.openConsumer({ ...SPEC, ...fields }, listener);
  expect(calls, "calls before openConsumer has returned").to.deep.equal([]);
  const next = async (expected) => {
    const [name, args] = await cluster.until(`the listener hears ${expected}`, () => calls.shift());
    expect(name).to.equal(expected);
    return args;
  };
  const assigned = async () => {
    await next("Opened");
    await next("TopicChanged");
    return (await next("Assigned"))[0];
  };
  return { session, listener, calls, next, assigned };
}

describe("a consumer's session", () => {
  it("delivers, retries a failure, commits an ack, and closes once the consumer has left", async () => {
    const { cluster, send } = await setUp(1);
    await send(1);
    const { session, next, assigned } = await open(cluster);
    expect(() => session.heartbeat()).to.throw("has not joined");
    const queue = await assigned();
    expect((await next("Messages"))[1]).to.include({ firstOffset: 0, count: 1, attempt: 1 });
    session.fail({ ...queue, offset: 0, attempt: 1, keyHash: 0, delayMs: 10, reason: "boom" });
    expect(await next("Failed")).to.deep.equal([queue, 0]);
    expect((await next("Messages"))[1]).to.include({ firstOffset: 0, count: 1, attempt: 2 });
    expect(() => session.acknowledge({ ...queue, nextOffset: 2, ranges: [] })).to.throw("does not reach offset 2");
    session.acknowledge({ ...queue, nextOffset: 1, ranges: [] });
    expect((await next("Acked"))[1]).to.include({ committedOffset: 1, fenced: false });
    session.leave();
    expect(await next("Closed")).to.deep.equal([undefined]);
  });

  describe("with emitted messages", () => {
    /** One call that acknowledges offset 0, and emits one message to the consumed topic. */
    const VALID = {
      offsetCounts: [1],
      recordCounts: [1],
      offsets: [0],
      topics: ["orders"],
      topicIndexes: [0],
      options: [],
      records: recordOf("id"),
    };
    const start = async () => {
      const { cluster, send, admin } = await setUp(1);
      await send(2);
      const stored = async () => (await admin("topicStatus", { topic: "orders" }))[0].maxOffset - 2;
      const join = async () => {
        const opened = await open(cluster, { prefetch: 2 }, true);
        return { ...opened, queue: await opened.assigned() };
      };
      return { stored, join };
    };

    it("stores a repeated ack once, and takes one at a time", async () => {
      const { stored, join } = await start();
      const { session, next, queue } = await join();
      for (const repeated of [[], [0]]) {
        session.emit({ ...queue, ...VALID });
        expect(() => session.emit({ ...queue, ...VALID })).to.throw("only one ack");
        expect((await next("Emitted"))[1]).to.deep.include({ accepted: 1, repeated, refusal: undefined });
      }
      session.emit({ ...queue, ...VALID, offsets: [1], epoch: queue.epoch + 1 });
      expect((await next("Acked"))[1]).to.include({ fenced: true });
      expect(await stored()).to.equal(1);
    });

    it("refuses a call that the SDK would not have sent", async () => {
      const { stored, join } = await start();
      const { session, next, queue } = await join();
      const unknownFormat = recordOf("id").fill(9, 0, 1);
      const foreign = encodeRecord({ messageId: "id", keys: [], properties: {}, bornAtMs: 1 }, "", "{}");
      for (const [fields, code] of [
        [{ topics: ["secret"] }, "PERMISSION_DENIED"],
        [{ topics: ["missing"] }, "TOPIC_NOT_FOUND"],
        [{ topics: ["%DLQ%billing"] }, "INVALID_ARGUMENT"],
        [{ topics: ["no/name"] }, "INVALID_ARGUMENT"],
        [{ records: unknownFormat }, "INVALID_ARGUMENT"],
        [{ records: foreign }, "INVALID_ARGUMENT"],
        [{ options: [{ position: 0, queueId: 1 }] }, "INVALID_ARGUMENT"],
        [{ options: [{ position: 0, delay: {} }] }, "INVALID_ARGUMENT"],
        [{ options: [{ position: 0, delay: { by: { $case: "afterMs", value: 2 ** 50 } } }] }, "INVALID_ARGUMENT"],
      ]) {
        session.emit({ ...queue, ...VALID, ...fields });
        const [, { accepted, refusal }] = await next("Emitted");
        expect([accepted, refusal.code], JSON.stringify(fields)).to.deep.equal([0, code]);
      }
      expect(await stored()).to.equal(0);
    });

    it("ends on an ack whose lists do not fit together", async () => {
      const { stored, join } = await start();
      for (const fields of [
        { offsetCounts: [2] },
        { recordCounts: [] },
        { offsetCounts: [2], offsets: [0, 0] },
        { topicIndexes: [1] },
        { records: VALID.records.subarray(0, 5) },
        { records: VALID.records.subarray(0, -1) },
        { records: Buffer.concat([VALID.records, VALID.records]) },
      ]) {
        const { session, next, queue } = await join();
        session.emit({ ...queue, ...VALID, ...fields });
        expect((await next("Closed"))[0].message).to.contain("is malformed");
      }
      expect(await stored()).to.equal(0);
    });
  });

  it("delivers nothing while the listener is congested, and tells it nothing after close", async () => {
    const { cluster, send } = await setUp(1);
    const { session, listener, calls, next, assigned } = await open(cluster, {}, true);
    const queue = await assigned();
    await send(1);
    await send(1);
    expect(calls).to.deep.equal([]);
    listener.congested = false;
    session.resume();
    await next("Messages");
    await next("Messages");
    session.acknowledge({ ...queue, nextOffset: 1, ranges: [] });
    session.close();
    const successor = await open(cluster, { consumerId: "second" });
    await successor.assigned();
    expect((await successor.next("Messages"))[1]).to.include({ firstOffset: 1 });
    expect(calls).to.deep.equal([]);
  });

  it("reports a refusal through the listener", async () => {
    const { cluster } = await setUp(1);
    const { next } = await open(cluster, { group: "a/b" });
    expect((await next("Closed"))[0].code).to.equal("INVALID_ARGUMENT");
  });
});
