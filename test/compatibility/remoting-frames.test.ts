/** Replays signed frames that RocketMQ's Java and Go clients have sent, to a real broker with access control. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import {
  decodeFrame,
  decodeProperties,
  decodeStoredMessages,
  encodeBody,
  encodeFrame,
  FrameReader,
  REQUEST,
  RESPONSE,
  sign,
} from "@ordomq/rocketmq";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import { portOf, textsOf } from "../support/rocketmq.js";
import { accessSettings, keysOf } from "../support/secrets.js";

const RECORDINGS = [
  { file: "java-4.9.8", name: "java4", codecs: 3, hasBatchIds: true },
  { file: "java-5.3.3", name: "java5", codecs: 3, hasBatchIds: true },
  { file: "go-v2", name: "go", codecs: 1, hasBatchIds: false },
];
const FIELDS = { tag: "paid", keys: ["k1", "k2"], properties: { region: "eu ✓" } };
const SHOP = keysOf("shop");

function framesOf(file) {
  const text = readFileSync(new URL(`../fixtures/remoting/${file}.json`, import.meta.url), "utf8");
  return JSON.parse(text, (_, value) => (typeof value === "string" ? Buffer.from(value, "base64") : value));
}

/** Returns the frame with other fields or another body, under a new signature. */
function altered(frame, changes) {
  const { code, flag, opaque, fields, body } = decodeFrame(frame);
  const all = { ...Object.fromEntries(fields), Signature: undefined, ...changes.fields };
  const request = sign({ code, fields: all, body: changes.body ?? body }, SHOP.accessKey, SHOP.secretKey);
  return Buffer.concat(encodeFrame(request, flag, opaque));
}

async function dial(defer, port) {
  const socket = connect(port, "127.0.0.1");
  defer(() => socket.destroy());
  await once(socket, "connect");
  const [reader, arrived] = [new FrameReader(), []];
  socket.on("data", (chunk) => {
    reader.add(chunk);
    for (let frame; (frame = reader.take()) !== null;) arrived.push(decodeFrame(frame));
  });
  const next = async (what, matches) =>
    arrived.splice(arrived.indexOf(await until(what, () => arrived.find(matches))), 1)[0];
  const call = (frame) => {
    const { code, opaque } = decodeFrame(frame);
    socket.write(frame);
    return next(`request ${code} is answered`, (reply) => reply.flag === 1 && reply.opaque === opaque);
  };
  const ok = async (frame) => {
    const reply = await call(frame);
    expect(reply.code, reply.remark).to.equal(RESPONSE.success);
    return { ...Object.fromEntries(reply.fields), body: reply.body };
  };
  return { next, call, ok, write: (frame) => void socket.write(frame) };
}

describe("frames recorded from classic clients (long)", () => {
  const atEnd = cleanups(after);
  const defer = cleanups();
  let admin, port;

  before(async () => {
    const access = accessSettings(scratchDirectory(atEnd), {
      operator: { admin: true },
      shop: { defaultTopicPerm: "PUB|SUB", defaultGroupPerm: "PUB|SUB" },
    });
    const { cluster, client } = await startCluster(atEnd, {
      brokerName: "broker-a",
      nodes: 1,
      settings: { ...access, transactionTimeOut: 100, transactionCheckInterval: 100 },
      nameServerSettings: access,
      credentials: keysOf("operator"),
    });
    [admin, port] = [client.admin, portOf(cluster.brokers[0])];
    const topics = RECORDINGS.flatMap(({ name }) =>
      ["batch", "compressed", "transactions"].map((use) => `${name}-${use}`),
    );
    await Promise.all(topics.map((topic) => admin.createTopic({ topic, queues: 1 })));
  });

  const read = (topic) => admin.readMessages({ topic, queueId: 0, offset: 0 });

  for (const { file, name, codecs, hasBatchIds } of RECORDINGS) {
    const frames = framesOf(file);

    it(`${file}: a batch is refused with one bit changed, is stored as sent, and is consumed under a lock`, async () => {
      const topic = `${name}-batch`;
      const peer = await dial(defer, port);
      const forged = Buffer.from(frames.batch);
      forged[forged.lastIndexOf("paid")] ^= 1;
      expect((await peer.call(forged)).code).to.equal(RESPONSE.noPermission);

      const sent = await peer.ok(frames.batch);
      expect(sent).to.include({ queueId: "0", queueOffset: "0" });
      expect(sent.msgId).to.match(/^[\dA-F]{32}(,[\dA-F]{32}){2}$/);
      const stored = await read(topic);
      expect(textsOf(stored)).to.eql(["a", "b", "c"]);
      for (const message of stored) expect(message).to.deep.include(FIELDS);
      const ids = stored.map(({ messageId }) => messageId);
      expect(new Set(ids).size).to.equal(3);
      for (const id of ids) expect(frames.batch.includes(`UNIQ_KEY\u0001${id}`)).to.equal(hasBatchIds);

      const rival = await dial(defer, port);
      const asRival = (frame, key) =>
        altered(frame, { body: encodeBody({ ...JSON.parse(decodeFrame(frame).body.toString()), [key]: "rival" }) });
      const lock = async (by, frame) => JSON.parse((await by.ok(frame)).body.toString()).lockOKMQSet;
      const queue = { topic, brokerName: "broker-a", queueId: 0 };
      await peer.ok(frames.consumerHeartbeat);
      await rival.ok(asRival(frames.consumerHeartbeat, "clientID"));
      expect(await lock(peer, frames.lock)).to.eql([queue]);
      expect(await lock(rival, asRival(frames.lock, "clientId"))).to.eql([]);

      const pulled = await peer.ok(frames.pull);
      expect(pulled).to.include({ nextBeginOffset: "3", minOffset: "0", maxOffset: "3" });
      expect(decodeStoredMessages(pulled.body).map(({ properties }) => properties.get("UNIQ_KEY"))).to.eql(ids);

      // All three clients unlock first when they shut down, and the late commit must still count.
      await peer.ok(frames.unlock);
      peer.write(frames.commit);
      await until(
        "the commit is stored",
        async () => (await admin.consumerProgress({ group: name, topic }))[0].lag === 0,
      );
      expect(await lock(rival, asRival(frames.lock, "clientId"))).to.eql([queue]);
    });

    it(`${file}: a compressed body is stored plain, with each codec`, async () => {
      const peer = await dial(defer, port);
      for (const frame of frames.compressed) await peer.ok(frame);
      const stored = await read(`${name}-compressed`);
      expect(textsOf(stored)).to.eql(Array(codecs).fill("compress me ".repeat(500)));
      for (const message of stored) expect(message).to.deep.include(FIELDS);
    });

    it(`${file}: transactions are rolled back, committed, and committed after a check`, async () => {
      const topic = `${name}-transactions`;
      const peer = await dial(defer, port);
      await peer.ok(frames.producerHeartbeat);
      const ids = [];
      for (const [i, half] of frames.halves.entries()) {
        const { fields } = decodeFrame(half);
        ids.push(decodeProperties(fields.get("i") ?? fields.get("properties")).get("UNIQ_KEY"));
        const { msgId, queueOffset } = await peer.ok(half);
        const commitLogOffset = BigInt(`0x${msgId.slice(16)}`).toString();
        peer.write(altered(frames.decisions[i], { fields: { commitLogOffset, tranStateTableOffset: queueOffset } }));
      }

      const check = await peer.next(
        "the broker checks the third",
        ({ code, fields }) => code === REQUEST.checkTransactionState && fields.get("msgId") === ids[2],
      );
      const [asked] = decodeStoredMessages(check.body);
      expect([asked.topic, asked.body.toString(), asked.properties.get("PGROUP")]).to.eql([topic, "checked", name]);
      const holds = (count) => until(`${count} are committed`, async () => (await read(topic)).length >= count);
      await holds(1);
      expect(textsOf(await read(topic))).to.eql(["committed"]);

      const { commitLogOffset, tranStateTableOffset } = Object.fromEntries(check.fields);
      peer.write(altered(frames.decisions[3], { fields: { commitLogOffset, tranStateTableOffset } }));
      await holds(2);
      const stored = await read(topic);
      expect(textsOf(stored)).to.eql(["committed", "checked"]);
      expect(stored.map(({ messageId }) => messageId)).to.eql(ids.slice(1));
      for (const message of stored) expect(message).to.deep.include(FIELDS);
    });
  }
});
