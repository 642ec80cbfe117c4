import { expect } from "chai";
import { RemoteClient } from "../src/rocketmq-grpc/remote-client.js";
import { virtualTime } from "./support.js";

const SUBSCRIPTION = { brokerName: "shop", group: "billing", topic: "orders" };
const PEER = "127.0.0.1:1";

/** `renewed()` gives the renewals since its last call, as "receipt id/invisible time". */
function setUp(language = "JAVA", accepts = (_receiptId) => true) {
  const { clock, pass } = virtualTime();
  const calls = [];
  const updateInFlight = async ({ updates }) => {
    calls.push(...updates.map(({ receiptId, action }) => `${receiptId}/${action.value}`));
    return { accepted: updates.map(({ receiptId }) => accepts(receiptId)) };
  };
  const cluster = Object.assign(Object.create(null), { brokerGroup: async () => ({ updateInFlight }) });
  const client = new RemoteClient(clock, cluster, { dialect: "standard", language });
  const renewed = async () => (await pass(1), calls.splice(0));
  const renewAfter = async (ms) => (await pass(ms), client.renewals.renewDue(), renewed());
  return { client, pass, renewed, renewAfter };
}

describe("a RocketMQ client", () => {
  it("counts as dead after three of its language's heartbeats, and no sooner", async () => {
    for (const [language, heartbeatMs] of Object.entries({ JAVA: 10_000, RUST: 30_000 })) {
      const { client, pass } = setUp(language);
      await pass(3 * heartbeatMs - 1);
      expect([client.live, client.expired], language).to.deep.equal([true, false]);
      await pass(1);
      expect([client.live, client.expired], language).to.deep.equal([false, true]);
    }
  });

  it("has 5 s to reconnect once its last telemetry stream ends, and none once it terminates", async () => {
    const { client, renewed, renewAfter } = setUp();
    const streams = [0, 1].map(() => ({ writableNeedDrain: false, write: () => {} }));
    for (const stream of streams) client.attach(stream);
    client.onDelivered(SUBSCRIPTION, "r", 1, PEER);
    client.detach(streams[0]);
    expect(await renewed()).to.deep.equal([]);
    client.detach(streams[1]);
    expect([client.live, await renewed()]).to.deep.equal([false, ["r/5000"]]);
    client.recordCall(Object.create(null));
    expect([client.live, await renewAfter(1)]).to.deep.equal([true, ["r/30000"]]);
    client.terminate();
    expect(await renewed()).to.deep.equal(["r/0"]);
    expect(await renewAfter(60_000)).to.deep.equal([]);
  });
});

describe("the renewal of a push consumer's messages", () => {
  it("comes every 10 s, until all messages of the receive are finished", async () => {
    const { client, renewAfter } = setUp();
    client.onDelivered(SUBSCRIPTION, "r", 2, PEER);
    expect(await renewAfter(9000)).to.deep.equal([]);
    expect(await renewAfter(1000)).to.deep.equal(["r/30000"]);
    for (const offset of [0, 0]) client.renewals.onAckOrChange(SUBSCRIPTION, "r", { queueId: 0, offset });
    expect(await renewAfter(10_000)).to.deep.equal(["r/30000"]);
    client.renewals.onAckOrChange(SUBSCRIPTION, "r", { queueId: 0, offset: 1 });
    expect(await renewAfter(10_000)).to.deep.equal([]);
  });

  it("ends when the leader refuses it, or after three hours", async () => {
    const { client, renewAfter } = setUp("JAVA", (receiptId) => receiptId === "hung");
    for (const receiptId of ["hung", "refused"]) client.onDelivered(SUBSCRIPTION, receiptId, 1, PEER);
    expect(await renewAfter(10_000)).to.deep.equal(["hung/30000", "refused/30000"]);
    expect(await renewAfter(3 * 3_600_000 - 20_000)).to.deep.equal(["hung/30000"]);
    expect(await renewAfter(20_000)).to.deep.equal([]);
  });

  it("is taken over at once for a receive that came through another node", async () => {
    const { client, renewAfter } = setUp();
    client.renewals.onAckOrChange(SUBSCRIPTION, "elsewhere", { queueId: 0, offset: 0 });
    expect(await renewAfter(1)).to.deep.equal(["elsewhere/30000"]);
  });

  it("skips a receive whose answer may have been lost with its connection", async () => {
    const { client, renewAfter } = setUp("GO");
    const receive = (receiptId, peer) => {
      client.renewals.onPoll(SUBSCRIPTION, peer);
      client.onDelivered(SUBSCRIPTION, receiptId, 2, peer);
    };
    receive("received", "127.0.0.1:1");
    receive("lost", "127.0.0.1:1");
    receive("begun", "127.0.0.1:2");
    client.renewals.onAckOrChange(SUBSCRIPTION, "begun", { queueId: 0, offset: 0 });
    receive("latest", "127.0.0.1:3");
    expect(await renewAfter(10_000)).to.deep.equal(["received/30000", "begun/30000", "latest/30000"]);
  });
});
