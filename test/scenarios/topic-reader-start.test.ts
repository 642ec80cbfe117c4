/** Tests where a reader begins and ends when it starts during or after a resize, in virtual time. */
import { queueOfKey } from "@ordomq/protocol";
import { expect } from "chai";
import { predatesRejoin, rangeOf } from "../../packages/broker/src/consume/fetch/queue-range.js";
import { bodies, range } from "../support/orders.js";
import { setUpResizing } from "../support/resizing.js";

const topic = "orders";

function gate() {
  let resolve;
  const promise = new Promise((done) => (resolve = done));
  return { promise, resolve };
}

async function collect(messages) {
  const all = [];
  for await (const message of messages) all.push(message);
  return all;
}

describe("the start of a reader", () => {
  it("leaves no gap in a key that moves between two answers about the ends", async () => {
    const { cluster, shop, producer, operator } = await setUpResizing({ brokerNames: ["shop", "stock"] });
    const hostOf = (key, queues) =>
      queueOfKey(
        {
          shards: [
            { brokerName: "shop", queues },
            { brokerName: "stock", queues: 4 },
          ],
        },
        key,
      ).brokerName;
    const orderKey = range(0, 100)
      .map(String)
      .find((key) => hostOf(key, 4) === "stock" && hostOf(key, 12) === "shop");
    const send = (body) => cluster.run(producer.send({ topic, orderKey, body }));
    await send("m1");
    const [exchange, secondAnswer] = [gate(), gate()];
    let held = 0;
    for (const { network } of shop.map((node) => node.process.environment)) {
      const call = network.call.bind(network);
      network.call = (address, method, ...rest) => {
        if (method.name !== "ExchangeTopic") return call(address, method, ...rest);
        held++;
        return exchange.promise.then(() => call(address, method, ...rest));
      };
    }
    const client = await cluster.connect("reader");
    const resized = operator.admin.resizeTopic({ topic, queues: 12, brokerNames: ["shop"] });
    await cluster.until("shop has adopted the resize", () => held > 0);
    const { network } = client.process.environment;
    const [call, answers] = [network.call.bind(network), { shop: 0, stock: 0 }];
    network.call = async (address, method, request, ...rest) => {
      if (method.name !== "Fetch" || !request.locate) return call(address, method, request, ...rest);
      const { brokerName } = request.header;
      if (brokerName === "shop" && answers.shop === 1) await secondAnswer.promise;
      const reply = await call(address, method, request, ...rest);
      answers[brokerName]++;
      return reply;
    };
    const read = collect(client.readTopic({ topic, follow: false }));
    await cluster.until("stock has answered twice", () => answers.stock === 2);
    await send("m2");
    exchange.resolve();
    await cluster.run(resized);
    await send("m3");
    secondAnswer.resolve();
    expect(bodies(await cluster.run(read))).to.deep.equal(["m1"]);
  });

  it("counts what has expired in a queue that its cursor lacks, after that generation is forgotten", () => {
    const hosted = {
      queueStarts: [2, 5],
      queueEnds: [2, 5],
      generations: [{ number: 9, version: 9, offsets: [2, 5] }],
      rejoinedAfter: { number: 7, version: 7, offsets: [2, 5] },
    };
    const missedWith = (next) => {
      const queues = [
        { queueId: 0, version: 0, next },
        { queueId: 1, version: 0 },
      ];
      return rangeOf(hosted, queues[1], true, predatesRejoin(hosted, queues)).unread.missed;
    };
    expect(missedWith({ generation: 3, offset: 2 })).to.equal(5);
    // This reader began while the broker group did not host the topic.
    expect(missedWith(undefined)).to.equal(0);
  });
});
