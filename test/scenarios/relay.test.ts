import { Relay } from "@ordomq/client";
import { encodeRecord, LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { offsets, range, setUp } from "../support/orders.js";
import { openRouting } from "../support/pop-client.js";

const OVERSIZED = Buffer.alloc(20_000);

async function relayAt(cluster, name, maxBufferedBytes = 2 ** 26) {
  const options = { instance: name, deadlineMs: 2500, maxBufferedBytes, onCheck: async () => {} };
  const link = await openRouting(cluster, name);
  const relay = new Relay(link, options);
  const send = (...messageIds) => {
    const records = messageIds.map((messageId) =>
      encodeRecord({ messageId, dedupKey: messageId, keys: [], properties: {}, bornAtMs: 0 }, messageId, ""),
    );
    return relay.send({
      topic: "orders",
      messageIds,
      orderKey: undefined,
      hold: null,
      records: Buffer.concat(records),
    });
  };
  return { relay, topics: link.topics, send };
}

describe("relay", () => {
  it("stores a sender's repeats once, through two relays and a change of leader", async () => {
    const { cluster, failOver } = await setUp(4);
    const forwards = [await relayAt(cluster, "a"), await relayAt(cluster, "b")];
    const ids = range(0, 10).map(String);
    const repeats = () => Promise.allSettled(forwards.flatMap(({ send }) => [...ids, ...ids].map((id) => send(id))));
    const early = repeats();
    await cluster.pass(3);
    await failOver();
    await cluster.run(early);
    expect((await cluster.run(repeats())).filter(({ reason }) => reason)).to.deep.equal([]);
    expect((await cluster.bodies()).toSorted()).to.deep.equal(ids);
  });

  it("stores a batch in one piece and once, whenever the leader dies", async () => {
    for (const delayMs of [0, 2, 4, 8]) {
      const { cluster, failOver } = await setUp();
      const forwards = [await relayAt(cluster, "a"), await relayAt(cluster, "b")];
      const batches = ["x", "y", "z"].map((name) => range(0, 5).map((i) => name + i));
      const repeats = () => Promise.allSettled(forwards.flatMap(({ send }) => batches.map((ids) => send(...ids))));
      const early = repeats();
      await cluster.pass(delayMs);
      await failOver();
      await cluster.run(early);
      expect((await cluster.run(repeats())).filter(({ reason }) => reason)).to.deep.equal([]);
      const stored = await cluster.bodies();
      expect([0, 5, 10].map((from) => stored.slice(from, from + 5))).to.have.deep.members(batches);
      expect(stored).to.have.length(15);
    }
  });

  it("goes on after it has met more topics than a producer may use", async () => {
    const { cluster } = await setUp();
    const { relay, topics, send } = await relayAt(cluster, "a", 10_000);
    const orders = await cluster.run(topics.refresh("orders"));
    // Each gets its route and is then refused, which spares the brokers ten thousand topics.
    for (const i of range(0, LIMITS.producerTopics + 1)) {
      topics.cacheFromLeader({ ...orders, name: `gone-${i}` });
      const message = { topic: `gone-${i}`, messageIds: ["m"], orderKey: "k", hold: null, records: OVERSIZED };
      await failureOf(relay.send(message));
    }
    expect(offsets(await cluster.run(send("m")))).to.deep.equal([0]);
    await cluster.run(relay.close());
  });
});
