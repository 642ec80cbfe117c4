import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "./support/basics.js";
import { VirtualCluster } from "./support/virtual-cluster.js";

const KEYS = ["a", "b", "c", "d", "e"];
const FAULTS = [
  "kill",
  "powerCut",
  "blackout",
  "stop",
  "freeze",
  "isolate",
  "oneWay",
  "lostAcks",
  "reset",
  "slowDisk",
  "heal",
  "heal",
];
const schedule = fc.array(
  fc.record({ fault: fc.constantFrom(...FAULTS), pick: fc.nat(29), thenMs: fc.integer({ min: 1, max: 1500 }) }),
  {
    minLength: 5,
    maxLength: 14,
  },
);

async function heal(cluster) {
  cluster.heal();
  for (const node of cluster.nodes) {
    node.diskMs = 0.05;
    node.process.thaw();
  }
  await cluster.startNodes(cluster.nodes.filter(({ running }) => !running));
}

async function inflict(cluster, { fault, pick }) {
  const running = cluster.nodes.filter((node) => node.running);
  const node = (pick % 2 === 0 && running.find(({ status }) => status.serving)) || running[pick % running.length];
  if (fault === "heal" || node === undefined) return heal(cluster);
  const client = ["app", "c0", "c1"][pick % 3];
  return {
    kill: () => node.kill(),
    powerCut: () => node.powerCut(),
    blackout: () => running.forEach((each) => each.powerCut()),
    stop: () => (node.process.thaw(), cluster.run(node.stop())),
    freeze: () => node.process.freeze(),
    isolate: () => cluster.isolate(node),
    oneWay: () => cluster.block(node.name, cluster.nodes[pick % cluster.nodes.length].name),
    lostAcks: () => cluster.block(node.name, client),
    reset: () => cluster.reset(pick % 5 === 0 ? node.name : client),
    slowDisk: () => (node.diskMs = 20),
  }[fault]();
}

/** Sends on each key without waiting, and resumes a key after a failure. Each send's fate ends as "stored" or "absent". */
function startWorkload(cluster, producer) {
  const workload = { sends: [], unknown: 0, resuming: new Set(), rounds: new Map(), stopped: false };
  const resume = async (key) => {
    workload.resuming.add(key);
    let fates = null;
    while (fates === null) fates = await producer.resume("orders", key).catch(() => null);
    workload.rounds.set(key, (workload.rounds.get(key) ?? 0) + 1);
    const byId = (id) => workload.sends.find(({ messageId }) => messageId === id);
    // The rejections are handled before the fates are.
    await Promise.resolve();
    for (const receipt of fates.stored) Object.assign(byId(receipt.messageId), receipt, { fate: "stored" });
    for (const id of fates.notStored) byId(id).fate = "absent";
    workload.resuming.delete(key);
  };
  const sendOne = (key) => {
    const send = { key, body: `${key}${workload.sends.length}`, round: workload.rounds.get(key) ?? 0, fate: "pending" };
    workload.sends.push(send);
    producer.send({ topic: "orders", orderKey: key, body: send.body }).then(
      (receipt) => Object.assign(send, receipt, { fate: "stored" }),
      ({ outcome, messageId }) => {
        if (outcome === "unknown") workload.unknown++;
        Object.assign(send, { messageId, fate: outcome === "refused" ? "absent" : "unknown" });
        if (!workload.resuming.has(key)) resume(key).catch((error) => cluster.fail(error));
      },
    );
  };
  const tick = () => {
    for (const key of KEYS) if (cluster.random() < 0.5) sendOne(key);
    if (!workload.stopped) cluster.schedule(60 * cluster.random(), tick);
  };
  tick();
  return workload;
}

describe("a group, a producer and two consumers under random faults", () => {
  it("store what they say they stored, once and in order, and deliver all of it in order", async () => {
    const totals = { stored: 0, absent: 0, unknown: 0 };
    await fc.assert(
      fc.asyncProperty(fc.integer(), fc.constantFrom(3, 3, 5), schedule, async (seed, nodes, faults) => {
        const cluster = await VirtualCluster.start({ seed, nodes, settings: { consumerSessionTimeoutMs: 2000 } });
        await cluster.createTopic("orders", { queues: 2 });
        const handled = [];
        for (const name of ["c0", "c1"]) {
          const options = { group: "billing", topic: "orders", orderly: true, from: "first", onError() {} };
          await cluster.run((await cluster.connect(name)).pushConsumer(options, (message) => handled.push(message)));
        }
        const workload = startWorkload(cluster, cluster.client.producer({ deadlineMs: 1500 }));
        for (const step of faults) {
          await inflict(cluster, step);
          await cluster.pass(step.thenMs);
        }
        await heal(cluster);
        await cluster.leader();
        workload.stopped = true;
        await cluster.pass(100);
        const { sends } = workload;
        await cluster.until("every send is settled", () =>
          sends.every(({ fate }) => fate === "stored" || fate === "absent"),
        );

        const log = await cluster.readAll();
        const describe = ({ body, queueId, offset }) => `${body}@${queueId}/${offset}`;
        for (const key of KEYS) {
          const ofKey = sends.filter((send) => send.key === key);
          const stored = ofKey.filter(({ fate }) => fate === "stored");
          expect(log.filter(({ orderKey }) => orderKey === key).map(describe)).to.deep.equal(stored.map(describe));
          const pastGap = ofKey.find(
            (send, i) => send.fate === "stored" && ofKey[i - 1]?.fate === "absent" && ofKey[i - 1].round === send.round,
          );
          expect(pastGap, "stored after a missing message, with no resume between").to.equal(undefined);
        }
        await cluster.until("all is delivered", () => new Set(handled.map(describe)).size === log.length);
        const reached = [0, 0];
        const lastOfLease = new Map();
        for (const { queueId, epoch, offset } of handled) {
          expect(offset, "no delivery skips a message").to.be.at.most(reached[queueId]);
          expect(offset, "a lease repeats nothing").to.equal(
            (lastOfLease.get(`${queueId}/${epoch}`) ?? offset - 1) + 1,
          );
          reached[queueId] = Math.max(reached[queueId], offset + 1);
          lastOfLease.set(`${queueId}/${epoch}`, offset);
        }
        totals.stored += log.length;
        totals.absent += sends.length - log.length;
        totals.unknown += workload.unknown;
      }),
      propertyRuns(30),
    );
    for (const [what, total] of Object.entries(totals)) expect(total, `${what} sends`).to.be.above(100);
  });
});
