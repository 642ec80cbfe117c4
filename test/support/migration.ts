/** Runs migrations from a stand-in for RocketMQ into a virtual cluster. */
import { migrate } from "@ordomq/migrate";
import { asBuffer, BrokerDefinition, decodeRecord, PROTOCOL_VERSION, splitRecords } from "@ordomq/protocol";
import { decodeFrame, encodeFrame } from "@ordomq/rocketmq";
import { every } from "@ordomq/runtime";
import { dialVirtualRemoting, REMOTING } from "../../jepsen-like-tests/src/virtual/remoting.js";
import { RocketMqSource } from "./rocketmq-source.js";

let serial = 0;

/** Each of its broker groups has two nodes, and releases its delayed messages when they are due. */
export function startSource(cluster, brokerNames = ["broker-a"]) {
  const name = `rocketmq${serial++}`;
  const process = cluster.spawn(name);
  const { clock } = process.environment;
  const source = Object.assign(new RocketMqSource(clock.wallNow, cluster.random), { process, address: `${name}:9876` });
  for (const brokerName of brokerNames)
    source.addBroker(
      brokerName,
      [0, 1].map((id) => `${name}-${brokerName}:${10_911 + id}`),
    );
  for (const address of [source.address, ...source.brokers.flatMap(({ addresses }) => addresses)]) {
    cluster.listen(address, process).stream(REMOTING, (stream) => ({
      onMessage(frame) {
        const request = decodeFrame(frame);
        stream.send(Buffer.concat(encodeFrame({ code: 0, ...source.answer(address, request) }, 1, request.opaque)));
      },
      onClose() {},
    }));
  }
  every(clock, 100, () => source.brokers.forEach((broker) => broker.release()));
  return source;
}

export function closeSource({ brokers }) {
  for (const broker of brokers) {
    broker.connected.clear();
    broker.config.brokerPermission = 4;
  }
}

/** Starts a run in a process of its own. Once it has ended, it has `summary` or `error`. */
export function startMigration(cluster, source, mode, options = {}) {
  const process = cluster.spawn(`migrate${serial++}`);
  const dial = async (address) => dialVirtualRemoting(process.environment, address, async () => null);
  const run = { process, warnings: [], ended: false };
  const listener = {
    onPlan: (plan) => (run.plan = plan),
    onProgress: (progress) => (run.progress = progress),
    onWarning: (text) => run.warnings.push(text),
  };
  const sides = { source: { nameServers: [source.address], dial }, nameServers: cluster.nameServerAddresses };
  migrate(process.environment, { ...sides, mode, closedForMs: 0, ...options }, listener).then(
    (summary) => Object.assign(run, { summary, ended: true }),
    (error) => Object.assign(run, { error, ended: true }),
  );
  /** Throws if the run fails first. */
  run.until = async (what, condition) => {
    await cluster.until(what, () => run.error ?? condition());
    if (run.error) throw run.error;
    return run;
  };
  run.end = () => run.until("the migration ends", () => run.ended);
  run.failure = async () => (await cluster.until("the migration fails", () => run.ended), run.error);
  run.caughtUp = (copied) => run.until(`${copied} messages are copied`, () => run.progress?.copied === copied);
  return run;
}

export async function queueOf(cluster, topic, queueId, brokerName = "shop") {
  const messages = [];
  for (let offset = 0; offset !== undefined;) {
    const from = { at: { $case: "offset", value: offset } };
    const reply = await callLeader(cluster, brokerName, "read", { topic, queueId, from, maxMessages: 10_000 });
    for (const { records, origin, storedAtMs } of reply.deliveries) {
      for (const record of splitRecords(asBuffer(records)).map((each) => decodeRecord(each, 0)))
        messages.push({ ...record, body: record.body.toString(), origin, storedAtMs });
    }
    offset = reply.nextOffset;
  }
  return messages;
}

export async function callLeader(cluster, brokerName, name, fields) {
  const method = BrokerDefinition.methods[name];
  const leader = await cluster.leader(cluster.nodes.filter(({ config }) => config.brokerName === brokerName));
  const header = { protocolVersion: PROTOCOL_VERSION, brokerName };
  const request = { ...method.requestType.decode(new Uint8Array()), header, ...fields };
  return cluster.run(
    cluster.client.process.environment.network.call(leader.config.advertisedAddress, method, request, 5000),
  );
}
