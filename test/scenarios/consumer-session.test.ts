/** Drives a consumer's session through the broker's API, with no wire protocol, as a new front end would. */
import { expect } from "chai";
import { setUp } from "../support/orders.js";

const EVENTS = ["Opened", "Assigned", "Revoked", "Messages", "Acked", "Failed", "Withdrawn", "TopicChanged", "Closed"];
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
  const listener = { congested, ...Object.fromEntries(methods) };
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
