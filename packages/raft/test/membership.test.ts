import { expect } from "chai";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

const roleOf = (leader, { id }) => leader.raft.members.find((member) => member.id === id)?.role;

function started(entries = 0, config = {}) {
  const cluster = new Cluster(config);
  const leader = cluster.electLeader();
  for (let i = 0; i < entries; i++) leader.propose(`v${i}`);
  cluster.run(2);
  return { cluster, leader, followers: cluster.others(leader) };
}

describe("raft: membership", () => {
  it("a new node counts toward no quorum until it has caught up, and then does", () => {
    const { cluster, leader, followers } = started(20);
    const newNode = cluster.addNode();
    newNode.autoSync = false;
    leader.setRole(newNode, "joining");
    cluster.isolate(followers[0]);
    cluster.run(ELECTION_TICKS);
    expect(roleOf(leader, newNode)).to.equal("joining");
    newNode.autoSync = true;
    cluster.run(2 * ELECTION_TICKS);
    expect([roleOf(leader, newNode), newNode.status.role, newNode.applied.length]).to.deep.equal([
      "voter",
      "follower",
      20,
    ]);
    cluster.isolate(newNode);
    leader.propose("needs three of four");
    cluster.settle();
    expect(leader.applied).to.have.length(20);
  });

  describe("beside a dead voter, so that no majority can do without it", () => {
    function joining() {
      const { cluster, leader, followers } = started(5);
      cluster.isolate(followers[0]);
      const newNode = cluster.addNode();
      leader.setRole(newNode, "joining");
      cluster.settle();
      return { cluster, leader, newNode };
    }

    it("a new node stays counted when a reply from before its promotion arrives late", () => {
      const { cluster, leader, newNode } = joining();
      const late = cluster.sent.findLast(({ from }) => from === newNode.id);
      cluster.run(ELECTION_TICKS);
      expect([late.recoveryId === "", roleOf(leader, newNode)]).to.deep.equal([false, "voter"]);
      cluster.deliver(late);
      leader.propose("after");
      cluster.run(ELECTION_TICKS);
      expect(leader.applied).to.include("after");
    });

    it("a new node is not promoted while a restart would leave it recovering", () => {
      const { cluster, leader, newNode } = joining();
      cluster.run(2 * ELECTION_TICKS, cluster.nodes, ({ readmittedId }) => {
        if (readmittedId) newNode.autoSync = false;
        return true;
      });
      expect(newNode.corrupted).to.equal(true);
      newNode.restart();
      newNode.autoSync = true;
      leader.propose("after");
      cluster.run(2 * ELECTION_TICKS);
      expect([roleOf(leader, newNode), leader.applied.at(-1)]).to.deep.equal(["voter", "after"]);
    });
  });

  it("a reader gets the log, and neither commits, campaigns nor is given leadership", () => {
    const { cluster, leader } = started();
    const reader = cluster.addNode();
    leader.setRole(reader, "reader");
    leader.propose("a");
    cluster.run(ELECTION_TICKS);
    expect(leader.raft.transferLeadership(reader.id)).to.equal(false);
    cluster.isolate(leader, reader);
    leader.propose("b");
    cluster.run(5 * ELECTION_TICKS);
    expect([leader.applied, reader.applied, reader.status.role]).to.deep.equal([["a"], ["a"], "learner"]);
  });

  it("takes one change at a time, and none before the leader has committed in its term", () => {
    const { cluster, leader, followers } = started(0, { size: 5 });
    expect(leader.setRole(followers[0], null)).to.be.a("number");
    expect(leader.setRole(followers[1], null)).to.equal(null);
    cluster.settle();
    leader.act((raft) => raft.transferLeadership(followers[1].id));
    cluster.settle(({ kind }) => kind !== "append");
    expect([followers[1].status.role, followers[1].setRole(followers[2], null)]).to.deep.equal(["leader", null]);
  });

  it("a change that is truncated no longer counts", () => {
    const { cluster, leader, followers } = started();
    cluster.isolate(leader);
    leader.setRole(followers[0], null);
    cluster.electLeader(followers);
    cluster.heal();
    cluster.run(ELECTION_TICKS);
    expect(roleOf(leader, followers[0])).to.equal("voter");
  });

  it("a joining node with the best log leads when a promotion that it never got makes its vote needed", () => {
    const { cluster, leader, followers } = started();
    const [successor, other] = followers;
    const newNode = cluster.addNode();
    leader.setRole(newNode, "joining");
    const unpromoted = ({ from }) => from !== leader.id || roleOf(leader, newNode) === "joining";
    cluster.run(ELECTION_TICKS, cluster.nodes, unpromoted);
    expect([roleOf(leader, newNode), roleOf(newNode, newNode)]).to.deep.equal(["voter", "joining"]);
    cluster.isolate(leader);
    other.act((raft) => raft.peerDown(leader.id));
    cluster.inFlight.length = 0;
    cluster.run(2 * ELECTION_TICKS, [successor], ({ kind, to }) => kind !== "append" || to === newNode.id);
    expect(newNode.view.log.at(-1).term).to.be.above(other.view.log.at(-1).term);
    cluster.heal();
    cluster.isolate(successor);
    expect(cluster.electLeader([leader, other, newNode])).to.equal(newNode);
    newNode.propose("a");
    cluster.run(ELECTION_TICKS);
    expect([roleOf(leader, newNode), leader.applied]).to.deep.equal(["voter", ["a"]]);
  });

  it("a node that was removed, and does not know, disturbs nobody", () => {
    const { cluster, leader, followers } = started(0, { size: 4 });
    const { term } = leader.status;
    leader.setRole(followers[0], null);
    cluster.run(10 * ELECTION_TICKS);
    expect([leader.status.role, leader.status.term]).to.deep.equal(["leader", term]);
  });
});

describe("raft: snapshots", () => {
  it("a follower that is behind the snapshot gets it, with the members, even if the first copy is lost", () => {
    const { cluster, leader, followers } = started();
    cluster.isolate(followers[0]);
    const reader = cluster.addNode();
    leader.setRole(reader, "reader");
    for (const value of ["a", "b", "c"]) leader.propose(value);
    cluster.settle();
    leader.compact(leader.status.commitIndex - 1);
    cluster.heal();
    let installs = 0;
    cluster.run(
      2 * ELECTION_TICKS,
      cluster.nodes,
      ({ kind, to }) => kind !== "installSnapshot" || to !== followers[0].id || ++installs > 1,
    );
    expect([installs, followers[0].applied, roleOf(followers[0], reader)]).to.deep.equal([
      2,
      ["a", "b", "c"],
      "reader",
    ]);
  });

  it("catching up is throttled, gains on any load, and is not throttled once commits wait for it", () => {
    const { cluster, leader, followers } = started(0, { catchUpBytesPerTick: 520 });
    const [behind, other] = followers;
    cluster.isolate(behind);
    for (let i = 0; i < 300; i++, cluster.settle()) leader.propose("old");
    cluster.heal();
    cluster.run(ELECTION_TICKS);
    const lag = () => leader.status.lastIndex - behind.status.lastIndex;
    const before = lag();
    for (let tick = 0; tick < 20; tick++, cluster.run(1)) for (let i = 0; i < 10; i++) leader.propose("live");
    expect(before - lag()).to.be.within(20, 60);
    cluster.isolate(other);
    cluster.run(ELECTION_TICKS + 2);
    expect(lag()).to.equal(0);
  });
});
