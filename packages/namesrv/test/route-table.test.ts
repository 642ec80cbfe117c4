import { planTopic } from "@ordomq/protocol";
import { expect } from "chai";
import { RouteTable } from "../src/route-table.js";

const topic = (name) => ({ ...planTopic(name, "strict", [{ brokerName: "shop", queues: 4 }]), open: true });
const node = (nodeId, more = {}) => ({
  clusterName: "Shop",
  brokerName: "shop",
  nodeId,
  address: `${nodeId}:1`,
  clusterEpoch: 5,
  term: 1,
  isLeader: false,
  appliedIndex: 1,
  members: ["n0", "n1", "n2"].map((id) => ({ nodeId: id, address: id === "n2" ? "" : `${id}:1` })),
  topics: [],
  topicSubscribers: [],
  leaving: false,
  ...more,
});

function tableOf(...registrations) {
  const table = new RouteTable();
  registrations.forEach((registration, atMs) => table.register(registration, atMs));
  return table;
}

describe("the route table", () => {
  it("takes the leader from the newest term and topics from the newest log, in whichever order they come", () => {
    const stale = node("n0", { isLeader: true, appliedIndex: 3, topics: [topic("old")] });
    const fresh = node("n1", { isLeader: true, term: 2, appliedIndex: 9, topics: [topic("new")] });
    for (const table of [tableOf(stale, fresh), tableOf(fresh, stale)]) {
      expect(table.route("new").groups[0]).to.include({ leaderId: "n1", term: 2 });
      expect(table.route("old").topic).to.equal(undefined);
    }
  });

  it("ends a tombstone with its lifetime, or when the broker group drops the topic, and never shortens the queue map", () => {
    const leader = (appliedIndex, topics) => node("n0", { isLeader: true, appliedIndex, topics });
    const table = tableOf(leader(1, [topic("orders")]));
    table.tombstone(leader(), "orders", 45_000);
    table.register(leader(2, [topic("orders")]), 1);
    expect(table.route("orders", 44_999)).to.deep.include({ topic: topic("orders"), avoid: ["shop"] });
    expect(table.route("orders", 45_000).avoid).to.deep.equal([]);
    table.register(leader(3, []), 2);
    table.register(leader(4, [topic("orders")]), 3);
    expect(table.route("orders", 4).avoid).to.deep.equal([]);
  });

  it("names no leader once a newer term has begun without one", () => {
    expect(tableOf(node("n0", { isLeader: true }), node("n1", { term: 2 })).groups()[0].leaderId).to.equal("");
  });

  it("prefers a later cluster epoch, whatever the term and log index of the earlier one", () => {
    const old = node("n0", { isLeader: true, term: 9, appliedIndex: 900, topics: [topic("old")] });
    const table = tableOf(old, node("n1", { isLeader: true, clusterEpoch: 6 }), old);
    expect(table.groups()[0].leaderId).to.equal("n1");
    expect(table.route("old").topic).to.equal(undefined);
  });

  it("lists a node at the address that it gave last, and a member that nobody has heard with none", () => {
    const table = tableOf(node("n0"), node("n1"), node("n1", { address: "moved:2" }), node("n1", { leaving: true }));
    expect(table.groups()[0].members.map(({ address }) => address)).to.deep.equal(["n0:1", "moved:2", ""]);
  });

  it("offers a broker group the strict topics that it lacks, of its own cluster alone", () => {
    const host = node("n0", { topics: [topic("orders"), { ...topic("loose"), order: "normal" }] });
    const offered = (more) => {
      const registration = node("n0", { brokerName: "stock", ...more });
      return tableOf(host, registration)
        .foreignTopics(registration)
        .map(({ name }) => name);
    };
    expect([offered({}), offered({ topics: [topic("orders")] }), offered({ clusterName: "Other" })]).to.deep.equal([
      ["orders"],
      [],
      [],
    ]);
  });

  it("keeps a broker group's topics until its last node is dropped", () => {
    const table = tableOf(node("n0", { appliedIndex: 9, topics: [topic("orders")] }), node("n1"));
    expect(table.expire(1)).to.deep.equal([{ brokerName: "shop", nodeId: "n0" }]);
    expect(table.route("orders").topic.name).to.equal("orders");
    table.expire(2);
    expect(table.route("orders")).to.deep.equal({ topic: undefined, groups: [], avoid: [] });
  });
});

describe("the route table's limits", () => {
  it("are 10,000 nodes, each of which may register again", () => {
    const table = tableOf(...Array.from({ length: 10_000 }, (_, i) => node(`n${i}`)));
    expect(() => table.register(node("more"), 0)).to.throw("at most 10000 brokers");
    expect(table.register(node("n0"), 0)).to.equal(false);
  });

  it("are five million rows, and a broker group that leaves makes room", () => {
    const groups = Array.from({ length: 2999 }, (_, i) => `g${i}`);
    const topicSubscribers = Array.from({ length: 1000 }, (_, i) => ({ topic: `t${i}`, groups }));
    const table = tableOf(node("n0", { topicSubscribers }), node("n0", { topicSubscribers, appliedIndex: 2 }));
    const other = node("n0", { brokerName: "far", topicSubscribers });
    expect(() => table.register(other, 0)).to.throw("at most 5000000 topics");
    table.register(node("n0", { leaving: true }), 0);
    expect(table.register(other, 0)).to.equal(true);
  });
});
