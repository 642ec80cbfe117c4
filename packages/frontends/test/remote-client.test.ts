import { systemClock } from "@ordomq/runtime";
import { expect } from "chai";
import { cleanups, until } from "../../../test/support/basics.js";
import { RemoteClient } from "../src/rocketmq-grpc/remote-client.js";

describe("a RocketMQ client", () => {
  const defer = cleanups();

  it("is taken for dead after three of its language's heartbeats, and no sooner", () => {
    const real = { ...systemClock };
    defer(() => Object.assign(systemClock, real));
    for (const [language, heartbeatMs] of Object.entries({ JAVA: 10_000, RUST: 30_000 })) {
      let nowMs = 0;
      Object.assign(systemClock, { now: () => nowMs });
      const client = new RemoteClient(null, { dialect: "standard", language });
      nowMs = 3 * heartbeatMs - 1;
      expect([client.live, client.expired], language).to.deep.equal([true, false]);
      nowMs++;
      expect([client.live, client.expired], language).to.deep.equal([false, true]);
    }
  });

  it("has no loan renewed whose answer may have been lost with its connection", async () => {
    const renewed = [];
    const call = async (_method, { updates }) => {
      renewed.push(...updates.map(({ receiptId }) => receiptId));
      return { accepted: updates.map(() => true) };
    };
    const backend = Object.assign(Object.create(null), { group: async () => ({ call }) });
    const client = new RemoteClient(backend, { dialect: "standard", language: "GO" });
    const subscription = { brokerName: "shop", group: "billing", topic: "orders" };
    const receive = (receiptId, peer) => {
      client.renewals.onPoll(subscription, peer);
      client.onDelivered(subscription, receiptId, 2, peer);
    };
    receive("received", "127.0.0.1:1");
    receive("lost", "127.0.0.1:1");
    receive("begun", "127.0.0.1:2");
    client.renewals.onAckOrChange(subscription, "begun", { queueId: 0, offset: 0 });
    receive("latest", "127.0.0.1:3");
    client.renewals.shorten(5000);
    await until("the leader has been called", () => renewed.length > 0);
    expect(renewed).to.deep.equal(["received", "begun", "latest"]);
  });
});
