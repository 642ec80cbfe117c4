/** Tests how emitted messages reach their topics through crashes, outages, resizes and restores, in virtual time. */
import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { propertyRuns } from "../support/basics.js";
import { range } from "../support/orders.js";
import { relay, setUpPipeline } from "../support/pipeline.js";
import { recoverOn } from "../support/recovery.js";

const MIB = 1024 * 1024;
const isRound = (message) => message?.sourceClusterEpoch !== undefined;
const isAnswer = (message) => typeof message?.stored?.[0] === "boolean";
const emitServiceOf = ({ broker }) => broker.leaderServices.emit;
const loggedBy = (nodes, pattern) => nodes.flatMap((node) => node.logged(pattern));

/** Resolves once a matching message is about to arrive. */
function arrivalOf(cluster, matches) {
  let seen = false;
  cluster.watch(({ message }) => void (seen ||= matches(message)));
  return cluster.until("the message arrives", () => seen);
}

/** Starts a pipeline to the broker group "bank", relays a few orders, and then kills every node of "bank". */
async function withBankDown(options = {}) {
  const pipeline = await setUpPipeline(["bank"], options);
  await pipeline.cluster.createTopic("audit", { brokerNames: ["shop"] });
  const member = await pipeline.join("relay");
  await pipeline.cluster.run(pipeline.order(3));
  await pipeline.drained();
  for (const node of pipeline.nodes.bank) node.kill();
  return { ...pipeline, member };
}

describe("the outbox", () => {
  it("finds a normal topic that has left its last known host, once that is shut down", async () => {
    const { cluster, order, join, nodes, drained, admin } = await setUpPipeline(["bank"]);
    await cluster.startGroup("stock", 1);
    await cluster.createTopic("audit", { order: "normal", queues: 1, brokerNames: ["bank"] });
    await join("relay", ({ body }, { emit }) => emit({ topic: "audit", body }));
    await cluster.run(order(1));
    await drained();
    await admin("resizeTopic", { topic: "audit", brokerNames: ["stock"], queues: 1 });
    await admin("resizeTopic", { topic: "audit", brokerNames: ["bank"], queues: 0 });
    await admin("updateTopic", { topic: "audit", brokerNames: ["bank"], readQueues: 0, force: true });
    await cluster.pass(60_000);
    for (const node of nodes.bank) node.kill();
    await cluster.run(order(2));
    await drained();
    expect(await cluster.bodies("audit")).to.have.members(["1", "2"]);
  });

  it("keeps a deleted topic's messages, and its late round, out of a new topic of that name", async () => {
    const { cluster, order, orders, join, admin, nodes, expectRelayed } = await setUpPipeline(["bank"]);
    await join("relay");
    let round;
    const deliver = cluster.tamper(({ message }) => (isRound(message) && (round = message) ? [] : null));
    await cluster.run(order(1));
    await cluster.until("a round is on its way", () => round);
    await admin("deleteTopic", { topic: "ledger" });
    await cluster.createTopic("ledger", { queues: 3, brokerNames: ["bank"] });
    deliver();
    const { stored } = await cluster.run(emitServiceOf(await cluster.leader(nodes.bank)).receive(round));
    expect(stored).to.deep.equal([false]);
    await cluster.run(order(3));
    await expectRelayed(orders.slice(1));
    expect(loggedBy(nodes.shop, /"messages":2.*dropped emitted messages/)).to.have.length(1);
  });

  it("keeps a bounded state on the host through resizes and restores, and still stores no late round", async () => {
    const { cluster, order, join, admin, nodes, drained } = await setUpPipeline(["bank"]);
    await join("relay");
    let first;
    cluster.watch(({ message }) => void (first ??= isRound(message) ? message : undefined));
    for (const queues of [4, 2, 3]) {
      await cluster.run(order(7));
      await drained();
      await admin("resizeTopic", { topic: "ledger", queues });
    }
    const host = await cluster.leader(nodes.bank);
    const { producers } = host.broker.reader.state;
    const receive = (round) =>
      cluster.run(
        emitServiceOf(host)
          .receive(round)
          .catch(({ code }) => code),
      );
    expect(producers.queues).to.be.at.most(4);
    await receive(first);
    for (const later of range(1, 7))
      await receive({ ...first, sourceClusterEpoch: first.sourceClusterEpoch + later, batches: [] });
    await receive(first);
    expect(producers.outboxSessionsOf("ledger")).to.have.length(4);
    await cluster.pass(1000);
    expect(await cluster.bodies("ledger")).to.have.length(42);
  });

  it("looks up no topic that an ack lists and does not use", async () => {
    const { cluster, order, join, nodes, drained } = await setUpPipeline(["bank"]);
    await cluster.createTopic("audit", { brokerNames: ["shop"] });
    for (const node of nodes.bank) node.kill();
    await join("relay", ({ body }, { emit }) => emit({ topic: "audit", body }));
    const { committer } = emitServiceOf(await cluster.leader(nodes.shop));
    const commit = committer.commit.bind(committer);
    committer.commit = (emitter, ack) => commit(emitter, { ...ack, topics: [...ack.topics, "missing"] });
    await cluster.run(order(1));
    await drained();
    expect(await cluster.bodies("audit")).to.deep.equal(["0"]);
  });

  it("refuses only the topics of a broker group whose leader is too old to be asked", async () => {
    const { cluster, nodes } = await setUpPipeline(["bank"]);
    emitServiceOf(await cluster.leader(nodes.bank)).describe = () => {
      throw new OrdoError("UNSUPPORTED_VERSION", "the release is too old for this call");
    };
    const service = emitServiceOf(await cluster.leader(nodes.shop));
    const codes = ["ledger", "missing"].map((topic) => service.check(topic).catch(({ code }) => code));
    expect(await cluster.run(Promise.all(codes))).to.deep.equal(["UNSUPPORTED_VERSION", "TOPIC_NOT_FOUND"]);
  });

  it("warns once a minute while an ack waits for a topic that cannot be looked up", async () => {
    const { cluster, order, join, nodes } = await setUpPipeline(["bank"]);
    for (const node of nodes.bank) node.kill();
    await join("relay", ({ body }, { emit }) => emit({ topic: "missing", body }));
    await cluster.run(order(2));
    await cluster.pass(50_000);
    expect(loggedBy(nodes.shop, /missing.*cannot be looked up/)).to.have.length(1);
  });

  it("goes on once a host that is gone for good has been forced off the topic", async () => {
    const { cluster, order, join, nodes, drained } = await setUpPipeline(["bank", "shop"]);
    await join("relay");
    await cluster.run(order(8));
    await drained();
    for (const node of nodes.bank) node.kill();
    await cluster.run(order(8));
    await cluster.pass(130_000);
    await cluster.admin("updateTopic", { topic: "ledger", brokerNames: ["bank"], readQueues: 0, force: true });
    await cluster.pass(90_000);
    const stored = (await cluster.bodies("ledger")).filter((body) => Number.parseInt(body) >= 8);
    expect(stored).to.have.members(range(8, 16).flatMap((i) => [`${i}a`, `${i}b`]));
  });

  for (const [step, matches] of [
    ["an ack", (message) => message?.emitting !== undefined],
    ["a round", isRound],
    ["the answer to a round", isAnswer],
  ]) {
    for (const victim of ["relay", "shop", "bank"]) {
      it(`stores each message once and in order if ${victim} dies as ${step} arrives`, async () => {
        const { cluster, order, join, expectRelayed, failOver } = await setUpPipeline(["bank", "shop"]);
        let member = await join("relay");
        for (const delayMs of [0, 1, 3]) {
          const sent = order(20);
          await arrivalOf(cluster, matches);
          await cluster.pass(delayMs);
          if (victim === "relay") member.process.kill();
          if (victim === "relay") member = await join(`relay-${delayMs}`);
          else await failOver(victim);
          await cluster.run(sent);
        }
        await expectRelayed();
      });
    }
  }

  it("stores a round once if its answers are lost, and if its copies arrive after later rounds", async () => {
    const { cluster, order, join, expectRelayed, drained } = await setUpPipeline(["bank"]);
    const rounds = [];
    cluster.watch(({ from, to, message }) => {
      if (isRound(message) && rounds.push(message) % 2 === 1) cluster.mute(to, from, isAnswer);
    });
    await join("relay");
    for (let i = 0; i < 3; i++) await cluster.run(order(10)).then(drained);
    const { broker } = await cluster.leader(cluster.nodes.slice(3));
    expect(rounds.length).to.be.above(5);
    for (const round of rounds) await cluster.run(broker.api.forward(round));
    await expectRelayed();
  });

  it("holds a bounded amount while the topic's hosts are down, and stops nothing else", async () => {
    const { cluster, order, nodes, member, outboxOf, lag, expectRelayed, join, failOver } = await withBankDown();
    await cluster.run(order(120, "x".repeat(32 * 1024)));
    await cluster.pass(30_000);
    await failOver("shop");
    // The dedup key takes these messages through the outbox too.
    await join("audit", ({ messageId }, { emit }) => emit({ topic: "audit", body: "", dedupKey: messageId }), {
      group: "audit",
    });
    await cluster.pass(5000);
    expect(await cluster.bodies("audit")).to.have.length(123);
    expect((await outboxOf()).bytes).to.be.within(4 * MIB, 5 * MIB);
    expect(await lag()).to.be.above(0);
    expect(member.errors).to.deep.equal([]);
    expect(member.consumer.assignment).to.have.length(2);
    expect(loggedBy(nodes.shop, /"topic":"ledger".*cannot be forwarded/)).not.to.have.length(0);
    await cluster.startNodes(nodes.bank);
    await expectRelayed();
    expect(member.got).to.have.length(123);
  });

  it("has a consumer stop its handlers once it holds 16 MiB that the leader has no room for", async () => {
    const { cluster, order, nodes, member, join, drained } = await withBankDown();
    await cluster.run(member.consumer.close());
    const body = Buffer.alloc(MIB);
    const { got } = await join("large", ({ orderKey }, { emit }) => emit({ topic: "ledger", orderKey, body }));
    await cluster.run(order(30));
    await cluster.pass(5000);
    expect(got.length).to.be.within(20, 27);
    await cluster.startNodes(nodes.bank);
    await drained();
    expect(got).to.have.length(30);
  });

  it("survives a restart of every node, and the retention of the entries that filled it", async () => {
    const shop = { fileReservedTime: (30 / 3600).toFixed(6), deleteWhen: "*", cleanResourceInterval: 500 };
    const { cluster, order, producer, nodes, outboxOf, expectRelayed } = await withBankDown({ shop });
    await cluster.run(order(100));
    await cluster.pass(3000);
    const { lastIndex } = (await cluster.leader(nodes.shop)).store;
    for (let i = 0; i < 3; i++) await cluster.run(producer.send({ topic: "audit", body: Buffer.alloc(60_000) }));
    await cluster.until("the entries have expired", () =>
      nodes.shop.every(({ store }) => store.snapshot?.index >= lastIndex),
    );
    for (const node of nodes.shop) node.powerCut();
    await cluster.startNodes(nodes.shop);
    expect((await outboxOf()).get("ledger").messages).to.equal(200);
    await cluster.startNodes(nodes.bank);
    await expectRelayed();
  });

  for (const [what, setWritable] of [
    ["the topic", (admin, writable) => admin("updateTopic", { topic: "ledger", perm: writable ? 6 : 4 })],
    ["one host", (admin, writable) => admin(writable ? "addWritePerm" : "wipeWritePerm", { brokerNames: ["bank"] })],
  ]) {
    it(`keeps accepted messages, in order, while ${what} is write-protected`, async () => {
      const { cluster, order, join, admin, outboxOf, expectRelayed } = await setUpPipeline(["bank", "shop"]);
      await join("relay", relay, { retryDelayMs: 1000 });
      const deliver = cluster.tamper(({ message }) => (isRound(message) ? [] : null));
      await cluster.run(order(30));
      await cluster.pass(200);
      await setWritable(admin, false);
      deliver();
      await cluster.run(order(30));
      await cluster.pass(8000);
      expect((await outboxOf()).get("ledger").messages).to.be.above(0);
      await setWritable(admin, true);
      await expectRelayed();
    });
  }

  it("forwards what it has accepted, although the host's maxMessageSize has been lowered since", async () => {
    const { cluster, order, nodes, expectRelayed } = await withBankDown();
    await cluster.run(order(3, "x".repeat(5000)));
    await cluster.pass(3000);
    for (const node of nodes.bank) node.settings.maxMessageSize = 2000;
    await cluster.startNodes(nodes.bank);
    await expectRelayed();
  });

  it("drops nothing for a normal topic whose host is down for longer than the name servers remember it", async () => {
    const { cluster, order, join, nodes, admin, drained, failOver, expectRelayed } = await setUpPipeline(["bank"]);
    await admin("deleteTopic", { topic: "ledger" });
    await cluster.createTopic("ledger", { order: "normal", brokerNames: ["bank"] });
    await join("relay");
    await cluster.run(order(3)).then(drained);
    for (const node of nodes.bank) node.kill();
    await cluster.run(order(10));
    await cluster.pass(200_000);
    await failOver("shop");
    await cluster.run(order(10));
    await cluster.pass(20_000);
    await cluster.startNodes(nodes.bank);
    await expectRelayed();
  });

  it("drops the messages of a deleted topic with a warning, even if its host never comes back", async () => {
    const { cluster, order, nodes, admin, drained, outboxOf } = await withBankDown();
    await cluster.run(order(5));
    await cluster.pass(200_000);
    expect((await outboxOf()).get("ledger").messages).to.equal(10);
    await admin("deleteTopic", { topic: "ledger", force: true });
    await drained();
    expect(loggedBy(nodes.shop, /"messages":10.*dropped emitted messages/)).to.have.length(1);
  });

  it("finds a deleted topic again on a broker group that has never heard of the deletion", async () => {
    const { cluster, order, join, admin, expectRelayed } = await setUpPipeline(["shop"]);
    await admin("deleteTopic", { topic: "ledger" });
    await cluster.startGroup("bank");
    await cluster.createTopic("ledger", { brokerNames: ["bank"] });
    const { errors } = await join("relay");
    await cluster.run(order(10));
    await expectRelayed();
    expect(errors).to.deep.equal([]);
  });

  it("stores a message in another queue if the chosen one has been retired meanwhile", async () => {
    const { cluster, order, join, admin, drained } = await setUpPipeline(["bank"]);
    await join("relay", ({ body }, { emit }) => emit({ topic: "ledger", body, queueId: 2 }));
    const deliver = cluster.tamper(({ message }) => (isRound(message) ? [] : null));
    await cluster.run(order(3));
    await cluster.pass(200);
    await admin("resizeTopic", { topic: "ledger", queues: 1 });
    deliver();
    await drained();
    expect((await cluster.readAll("ledger")).map(({ queueId }) => queueId)).to.deep.equal([0, 0, 0]);
  });

  it("waits while the disks of the topic's host, or its own, are full", async () => {
    const { cluster, order, join, nodes, outboxOf, lag, expectRelayed } = await setUpPipeline(["bank"]);
    const fill = (name, percent) => {
      for (const { disk } of nodes[name])
        Object.assign(disk, { foreignBytes: percent * 1e5, freeBytes: (100 - percent) * 1e5 });
      return cluster.pass(12_000);
    };
    await cluster.run(order(10));
    await fill("bank", 93);
    await fill("shop", 93);
    const { errors } = await join("relay");
    await cluster.pass(2000);
    expect(await lag()).to.equal(10);
    await fill("shop", 0);
    expect((await outboxOf()).get("ledger").messages).to.equal(20);
    await fill("bank", 0);
    await expectRelayed();
    expect(errors).to.deep.equal([]);
  });

  it("keeps each key in order while its topic grows, spreads, shrinks and withdraws", async () => {
    const { cluster, order, join, expectRelayed, admin, sleep } = await setUpPipeline(["bank"]);
    const { errors } = await join("relay");
    for (const [queues, brokerName] of [
      [5, "bank"],
      [2, "shop"],
      [1, "bank"],
      [0, "bank"],
      [4, "shop"],
      [3, "bank"],
    ]) {
      const sends = range(0, 20).map((i) => sleep(3 * i).then(() => order(4)));
      await admin("resizeTopic", { topic: "ledger", queues, brokerNames: [brokerName] });
      await cluster.run(Promise.all(sends));
    }
    await expectRelayed();
    expect(errors).to.deep.equal([]);
  });

  it("is not overtaken when a key's input moves to another broker group", async () => {
    const { cluster, order, join, expectRelayed, admin } = await setUpPipeline(["bank"]);
    await join("relay");
    const deliver = cluster.tamper(({ message }) => (isRound(message) ? [] : null));
    await cluster.run(order(14));
    await cluster.pass(200);
    await admin("resizeTopic", { topic: "orders", queues: 2, brokerNames: ["bank"] });
    await admin("resizeTopic", { topic: "orders", queues: 0, brokerNames: ["shop"] });
    await cluster.run(order(14));
    await cluster.pass(5000);
    deliver();
    await expectRelayed();
  });

  it("stores a round once across a recovery of the topic's host", async () => {
    const { cluster, order, join, nodes, expectRelayed } = await setUpPipeline(["bank"]);
    await join("relay");
    cluster.mute((await cluster.leader(nodes.bank)).name, (await cluster.leader(nodes.shop)).name, isAnswer);
    await cluster.run(order(10));
    await cluster.pass(500);
    for (const node of nodes.bank) node.kill();
    await recoverOn(cluster, nodes.bank[0], "n0", `${nodes.bank[0].name}:40911`);
    await cluster.startNodes([nodes.bank[0]]);
    await cluster.run(order(10));
    await expectRelayed();
  });

  it("loses nothing when its own broker group goes on from a store that has used the same numbers before", async () => {
    const { cluster, order, join, nodes, drained, expectRelayed } = await setUpPipeline(["bank"]);
    await join("relay");
    await cluster.run(order(10)).then(drained);
    const leader = await cluster.leader(nodes.shop);
    const stale = nodes.shop.find((node) => node !== leader);
    stale.kill();
    await cluster.run(order(10)).then(drained);
    for (const node of nodes.shop) node.kill();
    await recoverOn(cluster, stale, stale.config.nodeId, `${stale.name}:40911`);
    await cluster.startNodes([stale]);
    await cluster.pass(5000);
    await cluster.run(order(10)).then(drained);
    await expectRelayed();
  });
});

describe("a pipeline under random faults", () => {
  const { seed: firstSeed, numRuns } = propertyRuns(3);
  for (const seed of range(firstSeed, firstSeed + numRuns)) {
    it(`stores each message once and in order, with seed ${seed}`, async () => {
      const hosts = [["shop"], ["bank"], ["bank", "shop"]][seed % 3];
      const { cluster, order, orders, join, expectRelayed, failOver, admin, sleep } = await setUpPipeline(hosts, {
        seed,
      });
      const pick = (list) => list[Math.floor(cluster.random() * list.length)];
      const isRelayed = ({ body }) => Number(body) % 5 !== 4;
      const handle = async (message, context) => {
        if (isRelayed(message)) relay(message, context);
        if (cluster.random() < 0.3) await sleep(cluster.random() * 20);
        if (cluster.random() < 0.03) throw new Error("boom");
      };
      const members = [await join("relay-0", handle, { retryDelayMs: 300 })];
      let perm = 6;
      const faults = [
        () => failOver("shop"),
        () => failOver(hosts[0]),
        () => cluster.reset(pick(members).process.name),
        () => cluster.reset(pick(cluster.nodes).name),
        async () => members.push(await join(`relay-${members.length}`, handle, { retryDelayMs: 300 })),
        () => pick(members).process.kill(),
        () =>
          void pick(members)
            .consumer.close()
            .catch(() => {}),
        () => admin("updateTopic", { topic: "ledger", perm: (perm = 10 - perm) }),
        () =>
          admin("resizeTopic", {
            topic: pick(["orders", "ledger"]),
            queues: pick([1, 2, 5]),
            brokerNames: [pick(hosts)],
          }),
      ];
      const sends = [];
      for (let step = 0; step < 15; step++) {
        sends.push(...range(0, 4).map((i) => sleep(5 * i).then(() => order(5))));
        await cluster.pass(cluster.random() * 15);
        await pick(faults)();
        await cluster.pass(pick([0, 50, 2000]));
      }
      await cluster.run(Promise.all(sends));
      await admin("updateTopic", { topic: "ledger", perm: 6 });
      await join("last", handle);
      await expectRelayed(orders.filter(isRelayed));
    });
  }
});
