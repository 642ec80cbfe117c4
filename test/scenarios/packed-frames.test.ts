/** Tests the two forms of a producer's batches and receipts on the wire, in virtual time. */
import { BatchPacker, BrokerDefinition, encodeRecord, ProduceReply, ProduceRequest } from "@ordomq/protocol";
import { expect } from "chai";
import { header } from "../support/valid-requests.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const recordOf = (body, dedupKey?) =>
  encodeRecord({ messageId: body, dedupKey, keys: [], properties: {}, bornAtMs: 0 }, body);

describe("a Produce stream", () => {
  /** `ask` sends a request, and resolves with the replies or the error that follow it. */
  async function connect() {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic("orders", { queues: 1 });
    const leader = await cluster.leader();
    const { queueMapId } = leader.broker.leaderServices.leadership.state.topics.get("orders").topic;
    const heard = [];
    const listener = { onMessage: (reply) => heard.push(reply), onClose: (error) => heard.push(error) };
    const { network } = cluster.spawn("raw").environment;
    const stream = network.open(`${leader.name}:10911`, BrokerDefinition.methods.produce, listener);
    const ask = async (request) => {
      stream.send({ ...ProduceRequest.decode(new Uint8Array()), ...request });
      await cluster.pass(200);
      return heard.splice(0);
    };
    await ask({ hello: { header, sessionId: "", group: "", instance: "", answersChecks: false, forwards: false } });
    const batchOf = (n) => ({
      queue: { topic: "orders", queueMapId, queueId: 0 },
      firstSequence: n,
      count: 1,
      resolvedBelow: 0,
    });
    const pack = (...records) => {
      const packer = new BatchPacker();
      records.forEach((record, n) => packer.add(n + 1, { ...batchOf(n), parts: [record] }));
      return packer.finish();
    };
    return { cluster, ask, batchOf, pack };
  }

  /** The request ids of the outcomes, in the order in which a producer reads them. */
  const outcomesOf = (replies) =>
    replies.flatMap(({ packed, results }) => [
      ...(packed?.requestIds.map((id) => `packed ${id}`) ?? []),
      ...results.map(({ requestId }) => `result ${requestId}`),
    ]);

  it("stores a frame's packed batches before its others, and packs only their receipts", async () => {
    const { cluster, ask, batchOf, pack } = await connect();
    const batches = [{ ...batchOf(2), requestId: 3, records: recordOf("c"), delays: [], half: false }];
    const replies = await ask({ batches, packed: pack(recordOf("a"), recordOf("b")) });
    expect(outcomesOf(replies)).to.deep.equal(["packed 1", "packed 2", "result 3"]);
    expect(await cluster.bodies()).to.deep.equal(["a", "b", "c"]);
  });

  it("answers a packed duplicate in full, and keeps the outcomes in order", async () => {
    const { cluster, ask, pack } = await connect();
    await cluster.run(cluster.client.producer().send({ topic: "orders", body: "first", dedupKey: "d" }));
    const replies = await ask({ packed: pack(recordOf("a", "c"), recordOf("again", "d"), recordOf("b", "e")) });
    expect(outcomesOf(replies)).to.deep.equal(["packed 1", "result 2", "result 3"]);
    expect(await cluster.bodies()).to.deep.equal(["first", "a", "b"]);
  });

  it("ends with an error that names the fault, and stores nothing of a malformed frame", async () => {
    const { cluster, ask, pack } = await connect();
    const packed = { ...pack(recordOf("a"), recordOf("b")), queueMapIndexes: [0, 1] };
    const [{ code, message }] = await ask({ packed });
    expect([code, message]).to.deep.equal([
      "INVALID_ARGUMENT",
      "the packed batches are malformed: batch 1 names queue map 1, and there are 1",
    ]);
    expect(await cluster.bodies()).to.deep.equal([]);
  });

  it("carries the SDK's sends to many queues in one frame, and their receipts in one reply", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic("orders", { queues: 200 });
    const producer = cluster.client.producer();
    await cluster.run(producer.send({ topic: "orders", body: "warm", queueId: 0 }));
    const counts = [];
    cluster.watch(({ codec, message }) => {
      if (codec === ProduceRequest || codec === ProduceReply) counts.push(Object(message).packed?.requestIds.length);
    });
    const queueIds = Array.from({ length: 200 }, (_, queueId) => queueId);
    const sends = queueIds.map((queueId) => producer.send({ topic: "orders", body: "", queueId }));
    const receipts = await cluster.run(Promise.all(sends));
    expect(receipts.map(({ queueId, offset }) => [queueId, offset])).to.deep.equal(
      queueIds.map((queueId) => [queueId, queueId === 0 ? 1 : 0]),
    );
    expect(counts).to.deep.equal([200, 200]);
  });
});
