/** Tests how records become the messages of classic clients, and how physical offsets lead back to them. */
import { encodeRecord, OrdoError, planTopic } from "@ordomq/protocol";
import { decodeStoredMessages, encodeStoredMessage, recordOf } from "@ordomq/rocketmq";
import { systemClock } from "@ordomq/runtime";
import { expect } from "chai";
import * as fc from "fast-check";
import { Messages } from "../src/rocketmq-remoting/broker/messages/messages.js";
import { PhysicalOffsets } from "../src/rocketmq-remoting/broker/messages/physical-offset.js";

const PLACE = { queueId: 1, offset: 7, storedAtMs: 2000 };
const HEADER = { messageId: "m1", keys: [], properties: {}, bornAtMs: 1000 };

/** Every queue of the topics has 100 messages. */
function messagesOver(topics) {
  const topic = async (name) => topics.find((each) => each.name === name);
  const read = async ({ from }) => {
    if (from.at.value > 100) throw new OrdoError("INVALID_ARGUMENT", "beyond the end");
    return { deliveries: from.at.value < 100 ? [{ firstOffset: from.at.value }] : [] };
  };
  return new Messages({
    config: { brokerName: "shop", clusterName: "Main", advertisedAddress: "n0:10911", stableAddress: "front:9000" },
    clock: systemClock,
    cluster: { topic, ownBrokerGroup: { read, listTopics: async () => ({ topics }) } },
    resolver: { ipOf: async (host) => (host === "front" ? "10.1.2.3" : null) },
  });
}

const topicOf = (name, creationId) => ({
  ...planTopic(name, "normal", [{ brokerName: "shop", queues: 4096 }]),
  creationId,
});

async function delivered(record) {
  const translator = await messagesOver([topicOf("orders", "a")]).of("orders", 0);
  return decodeStoredMessages(Buffer.concat(encodeStoredMessage(translator.toStored(record, PLACE))))[0];
}

describe("a record that a classic client reads", () => {
  it("has what a classic producer has sent, and the stable address as its store host", async () => {
    const messageId = `an id with spaces, and too long for a record: ${"x".repeat(40)}`;
    const own = { UNIQ_KEY: messageId, TAGS: "paid", KEYS: "a  b", note: "mine" };
    const properties = new Map(Object.entries({ ...own, WAIT: "true", CLUSTER: "Old" }));
    const sent = { messageId, properties, body: Buffer.from("hi"), flag: -5, bornAtMs: 1000 };
    const message = await delivered(recordOf({ ...sent, extensions: { bornHost: "10.0.0.9:4321" } }));
    expect(Object.fromEntries(message.properties)).to.deep.equal({
      ...own,
      CLUSTER: "Main",
      MSG_REGION: "DefaultRegion",
    });
    expect(message).to.deep.include({
      topic: "orders",
      queueId: 1,
      queueOffset: 7,
      flag: -5,
      bornAtMs: 1000,
      body: sent.body,
    });
    expect(message.bornHost).to.deep.equal({ address: Buffer.of(10, 0, 0, 9), port: 4321 });
    expect(message.storeHost).to.deep.equal({ address: Buffer.of(10, 1, 2, 3), port: 9000 });
  });

  it("has all that the SDK has sent, with pictures for the format's separators", async () => {
    const header = { ...HEADER, orderKey: "k", tag: "t", keys: ["a", "b"], properties: { raw: "1\u00012\u0002" } };
    const { properties } = await delivered(encodeRecord(header, ""));
    const expected = { UNIQ_KEY: "m1", TAGS: "t", KEYS: "a b", __SHARDINGKEY: "k", raw: "1␁2␂" };
    expect(Object.fromEntries(properties)).to.include(expected);
  });

  it("is an error if the format cannot hold it", async () => {
    const translator = await messagesOver([topicOf("orders", "a")]).of("orders", 0);
    const translating = (header, body) => () =>
      translator.toStored(encodeRecord({ ...HEADER, ...header }, body), PLACE);
    expect(translating({ properties: { a: "x".repeat(31_000) } }, "")).not.to.throw();
    expect(translating({ properties: { a: "\u0001".repeat(11_000) } }, "")).to.throw(/"m1": its properties take/);
    expect(translating({}, Buffer.allocUnsafe(16 * 1024 * 1024))).to.throw(/"m1": its body has/);
  });
});

describe("a physical offset", () => {
  it("is a safe integer from which its queue gets the offset back", () => {
    const leadsBack = (topic, queueId, offset) => {
      const offsets = new PhysicalOffsets(topic);
      const physical = offsets.of(queueId, offset);
      return Number.isSafeInteger(physical) && physical >= 0 && offsets.offsetIn(queueId, physical) === offset;
    };
    const offset = fc.integer({ min: 0, max: 2 ** 42 - 1 });
    fc.assert(fc.property(fc.string(), fc.nat(4095), offset, leadsBack), { seed: 1, numRuns: 500 });
  });

  it("names its own message among many queues, and none of a topic that was made anew", async () => {
    const topics = ["a", "b", "c", "d", "e"].map((name) => topicOf(name, "first"));
    const messages = messagesOver(topics);
    const physical = (await messages.of("c", 0)).physicalOffsetOf(4000, 99);
    expect(await messages.resolve(physical, 0)).to.include({ topic: "c", queueId: 4000, offset: 99 });
    expect(await messages.resolve(physical, 0, ["a", "b"])).to.equal(null);
    expect(await messages.resolve(physical + 1, 0)).to.equal(null);
    topics[2].creationId = "second";
    expect(await messages.resolve(physical, 0)).to.equal(null);
  });
});
