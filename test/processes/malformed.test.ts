/** Sends random and mutated requests to every RPC of real servers. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, credentials, Metadata, status } from "@grpc/grpc-js";
import * as protocol from "@ordomq/protocol";
import { GrpcNetwork, parseAddress } from "@ordomq/transport";
import { expect } from "chai";
import { Code, MessagingServiceService } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { cleanups, propertyRuns, seededRandom, until } from "../support/basics.js";
import { Mutator } from "../support/mutate.js";
import { startCluster } from "../support/processes.js";
import { addressOf } from "../support/rocketmq.js";
import { header, topicOf, validFrames } from "../support/valid-requests.js";

const { BrokerDefinition, NameServerDefinition, OperatorDefinition, PeerDefinition, RelayDefinition } = protocol;
const CALLS_AT_ONCE = 12;
/** The RocketMQ front end lets a call wait until its deadline, so there a missed deadline says nothing. */
const DEADLINE_MS = { ours: 60_000, rocketMq: 1200 };
/** The topic "kept" is not among them, so no request can rightly harm it. */
const WORDS = ["fuzz", "spare-0", "receivers", "waiters", "makers", "receipt", "shop", "%DLQ%receivers"];

const METHODS = [
  ...[BrokerDefinition, OperatorDefinition, PeerDefinition, NameServerDefinition, RelayDefinition].flatMap((service) =>
    Object.values(service.methods).map(({ name, requestType, responseType }) => ({
      service: service.name,
      name,
      path: `/${service.fullName}/${name}`,
      encode: (request) => protocol.encode(requestType, request),
      decode: (bytes) => requestType.decode(bytes),
      decodeReply: (bytes) => responseType.decode(bytes),
    })),
  ),
  ...Object.values(MessagingServiceService).map((method) => ({
    service: "MessagingService",
    name: method.path.split("/").at(-1),
    path: method.path,
    encode: method.requestSerialize,
    decode: method.requestDeserialize,
    decodeReply: method.responseDeserialize,
  })),
];

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function textsIn(value) {
  if (typeof value === "string") return [value];
  return value instanceof Object && !ArrayBuffer.isView(value) ? Object.values(value).flatMap(textsIn) : [];
}

/** Whether the request may have a server dial a port that is not ours, or rightly take the group away. */
function isOffLimits(method, frame, address) {
  const request = attempt(() => method.decode(frame));
  if (textsIn(request).some((text) => text !== address && attempt(() => parseAddress(text)))) return true;
  const posesAsMember = /^n\d$/.test(request?.member?.id ?? (method.service === "Peer" ? request?.from : ""));
  return posesAsMember || (method.service === "NameServer" && request?.brokerName === "shop");
}

/** Every kind of call is a stream on the wire. Each frame is given a moment to be answered before the next. */
async function converse(channel, method, frames) {
  const metadata = Metadata.fromHttp2Headers({ "x-mq-client-id": "fuzz", "x-mq-language": "JAVA" });
  const deadline = Date.now() + DEADLINE_MS[method.service === "MessagingService" ? "rocketMq" : "ours"];
  const call = channel.makeBidiStreamRequest(method.path, (bytes) => bytes, method.decodeReply, metadata, { deadline });
  const replies = [];
  call.on("error", () => {}).on("data", (reply) => replies.push(reply));
  const ended = new Promise((resolve) => call.on("status", resolve));
  for (const frame of frames) {
    call.write(frame);
    if (frames.length === 1) break;
    await Promise.race([ended, new Promise((resolve) => call.once("data", resolve)), sleep(500)]);
    await sleep(15);
  }
  if (method.name === "Telemetry") await Promise.race([ended, sleep(30)]);
  call.end();
  const { code, details, metadata: trailers } = await ended;
  const statuses = replies.flatMap((reply) => reply.status ?? reply.content?.value ?? []).map((each) => each.code);
  return { code, details, ordoCode: trailers.get("ordo-code")[0], statuses };
}

/** What is wrong with the answer, if anything. */
function faultOf(method, frames, { code, details, ordoCode, statuses }) {
  if (ordoCode === "INTERNAL" || statuses.includes(Code.INTERNAL_SERVER_ERROR)) return `an internal error: ${details}`;
  const decodable = frames.map((frame) => attempt(() => method.decode(frame)) !== undefined);
  if (code === status.DEADLINE_EXCEEDED) return method.service === "MessagingService" ? null : "no answer";
  if (!decodable[0] && code === status.OK) return "undecodable bytes were accepted";
  if (code === status.OK || ordoCode !== undefined || decodable.includes(false)) return null;
  // Refused settings end the stream, after their status.
  if (
    method.service === "MessagingService" &&
    (code === status.UNAVAILABLE || statuses.some((each) => each !== Code.OK))
  )
    return null;
  return `a failure with no code of ours: ${code} ${details}`;
}

describe("malformed requests to real servers (long)", () => {
  const defer = cleanups();
  const { seed, numRuns: rounds } = propertyRuns(4);

  it(`are refused by every method, and cost no node and no message (seed ${seed})`, async function () {
    this.timeout(120_000 + rounds * 10_000);
    const settings = { slaveReadEnable: true, transactionTimeOut: 500 };
    const { cluster, client } = await startCluster(defer, { settings });
    const servers = [...cluster.nameServers, ...cluster.brokers];
    const sink = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
    defer(() => sink.close());
    await once(sink, "listening");
    const address = `127.0.0.1:${sink.address().port}`;
    const network = new GrpcNetwork();
    defer(() => network.close());
    const ask = (node, method, fields = {}) => {
      const blank = method.requestType.decode(Buffer.alloc(0));
      return network.call(addressOf(node), method, { ...blank, header, ...fields }, 30_000);
    };
    const leader = () =>
      until("a node serves", async () => {
        expectAllWell();
        for (const node of cluster.brokers)
          if ((await ask(node, BrokerDefinition.methods.getStatus)).serving) return node;
        return null;
      });
    const channels = new Map();
    defer(() => channels.forEach((channel) => channel.close()));
    const channelTo = (target) =>
      channels.get(target) ??
      channels
        .set(target, new Client(target, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 }))
        .get(target);

    function expectAllWell() {
      const lines = servers.flatMap(({ logPath }) => readFileSync(logPath, "utf8").split("\n"));
      expect(lines.filter((line) => /"level":[56]0|is corrupt|^[^{]/.test(line))).to.deep.equal([]);
      expect(servers.filter(({ pid }) => pid === undefined).map(({ name }) => name)).to.deep.equal([]);
    }

    await client.admin.createTopic({ topic: "kept", queues: 1, order: "strict" });
    const producer = client.producer();
    const acknowledged = [];
    let serial = 0;
    async function sendOne() {
      const body = String(++serial);
      try {
        await producer.send({ topic: "kept", orderKey: "k", body });
        acknowledged.push(body);
      } catch (error) {
        // A request may have write-protected the group for the rest of its round.
        expect(error).to.include({ code: "NOT_WRITABLE", outcome: "refused" });
        await producer.resume("kept", "k");
      }
    }

    /** Undoes what valid requests of the last round have done, so that the next gets as far. */
    async function tidy() {
      const node = await leader();
      await ask(node, OperatorDefinition.methods.setWritable, { writable: true });
      const { topic } = await ask(node, BrokerDefinition.methods.getTopic, { topic: "fuzz" });
      if (topic !== undefined && !protocol.sameSettings(topic, topicOf("fuzz")))
        await ask(node, OperatorDefinition.methods.removeTopic, { topic: "fuzz" });
      await ask(node, BrokerDefinition.methods.createTopic, { topic: topicOf("fuzz") });
      await sendOne();
      return node;
    }

    const random = seededRandom(seed);
    const mutator = new Mutator(seed, random, WORDS);
    const mutations = {
      valid: (frame) => frame,
      undecodable: (frame) => Buffer.concat([mutator.bytes(frame), Buffer.from([0x0a, 0x7f])]),
      "bytes edited": (frame) => mutator.bytes(frame),
      invented: () => mutator.invent(),
      "invented fields added": (frame) => Buffer.concat([frame, mutator.invent()]),
      mutated: (frame) => mutator.message(frame),
      "mutated twice": (frame) => mutator.message(mutator.message(frame)),
    };
    const kinds = [...Object.keys(mutations), "mutated", "mutated"];
    const faults = [];
    const served = new Set();

    function planRound(node) {
      const peerAddress = new RegExp(`${node.name}-([\\d.]+\\\\?:\\d+)`).exec(readFileSync(node.confPath, "utf8"))[1];
      const targets = { Peer: peerAddress.replace("\\", ""), NameServer: cluster.nameServerAddresses[0] };
      // These have the most fields.
      const again = METHODS.filter(({ name }) => ["Produce", "Consume", "SendMessage"].includes(name));
      const calls = [...METHODS, ...again, ...again, ...again].flatMap((method) =>
        kinds.map((kind) => {
          const blank = method.decode(Buffer.alloc(0));
          const frames = validFrames(method, { address, leaderId: node.name, serial: Math.floor(random() * 1e6) }).map(
            (fields) => method.encode({ ...blank, ...fields }),
          );
          const at = mutator.pick([0, frames.length - 1, frames.length - 1]);
          frames[at] = mutations[kind](frames[at]);
          const anyNode = random() < (method.service === "MessagingService" ? 1 : 0.1) && kind !== "valid";
          const target = targets[method.service] ?? addressOf(anyNode ? mutator.pick(cluster.brokers) : node);
          return { method, kind, frames, target, turn: random() };
        }),
      );

      return calls
        .filter(({ method, frames }) => !frames.some((frame) => isOffLimits(method, frame, address)))
        .toSorted((a, b) => a.turn - b.turn);
    }

    async function makeCalls(calls) {
      for (let call = calls.pop(); call !== undefined; call = calls.pop()) {
        const { method, kind, frames, target } = call;
        const answer = await converse(channelTo(target), method, frames);
        const fault = faultOf(method, frames, answer);
        const sent = frames.map((frame) => frame.toString("hex", 0, 200));
        if (fault !== null) faults.push(`${method.name}, ${kind}: ${fault.slice(0, 200)} (${sent})`);
        if (answer.code === status.OK && !answer.statuses.some((code) => code > Code.OK)) served.add(method.name);
        if (calls.length % 50 === 0 && calls.length > 0) sending = sending.then(sendOne);
      }
    }

    let sending = Promise.resolve();
    for (let round = 0; round < rounds; round++) {
      const calls = planRound(await tidy());
      await Promise.all(Array.from({ length: CALLS_AT_ONCE }, () => makeCalls(calls)));
      expectAllWell();
      expect(faults).to.deep.equal([]);
      await sending;
    }
    await tidy();
    const unserved = METHODS.map(({ name }) => name).filter((name) => !served.has(name));
    expect(unserved.length, `no call of ${unserved} got past the checks`).to.be.below(METHODS.length / 4);
    expect(acknowledged.length).to.be.above(rounds);

    async function contentsOf(node, topic, queueId) {
      const records = [];
      for (;;) {
        const from = { at: { $case: "offset", value: records.length } };
        const first = { at: { $case: "edge", value: "first" } };
        const request = { topic, queueId, from: records.length ? from : first, maxMessages: 10_000, fromReplica: true };
        // A replica answers so when asked for the end of a queue.
        const { deliveries } = await ask(node, BrokerDefinition.methods.read, request).catch((error) =>
          error.code === "UNAVAILABLE" ? { deliveries: [] } : Promise.reject(error),
        );
        if (deliveries.length === 0) return records;
        for (const delivery of deliveries) records.push(...protocol.splitRecords(protocol.asBuffer(delivery.records)));
      }
    }

    async function expectOneHistory() {
      const queues = [
        ["kept", 0],
        ["fuzz", 0],
        ["fuzz", 1],
        ["%DLQ%receivers", 0],
      ];
      const historyOf = (node) => Promise.all(queues.map(([topic, queueId]) => contentsOf(node, topic, queueId)));
      await leader();
      // Delayed messages can still be falling due.
      const histories = await until("the replicas are equally long", async () => {
        const all = await Promise.all(cluster.brokers.map(historyOf));
        const lengths = all.map((history) => history.map(({ length }) => length));
        return new Set(lengths.map(String)).size === 1 && lengths[0][0] > 0 && all;
      });
      const texts = histories.map((history) => history.map((records) => Buffer.concat(records).toString("base64")));
      expect(new Set(texts.map(String)).size, "the replicas differ").to.equal(1);
      expect(histories[0][0].map((record) => String(protocol.decodeRecord(record, 0).body))).to.deep.equal(
        acknowledged,
      );
      expectAllWell();
    }

    await expectOneHistory();
    // The first two leave a checkpoint, and the last applies its log again.
    for (const [i, node] of cluster.brokers.entries()) {
      if (i < 2) expect(await node.stop("SIGTERM")).to.equal(0);
      else await node.stop("SIGKILL");
    }
    await cluster.start(cluster.brokers);
    await sendOne();
    await expectOneHistory();
  });
});
