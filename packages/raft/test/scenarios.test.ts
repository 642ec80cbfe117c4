import { expect } from "chai";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

const LONG = 10 * ELECTION_TICKS;

function ledCluster(options = {}) {
  const cluster = new Cluster(options);
  const leader = cluster.electLeader();
  return { cluster, leader, followers: cluster.others(leader) };
}

/** Makes `node` campaign for the next term at once, as a leadership transfer would. */
function campaign(cluster, node) {
  const from = cluster.others(node)[0].id;
  node.act((raft) => raft.step({ kind: "timeoutNow", from, to: node.id, term: node.status.term }));
}

describe("raft: elections", () => {
  for (const size of [1, 2, 3, 4, 5, 7]) {
    it(`a group of ${size} elects a leader and commits on every node`, () => {
      const { cluster, leader } = ledCluster({ size });
      leader.propose("a");
      cluster.run(3);
      for (const node of cluster.nodes) expect(node.applied).to.deep.equal(["a"]);
    });
  }

  it("a follower that was cut off for long catches up, and the leader and term stay", () => {
    const { cluster, leader, followers } = ledCluster();
    const { term } = leader.status;
    cluster.isolate(followers[0]);
    const values = Array.from({ length: 50 }, (_, i) => `v${i}`);
    for (const value of values) leader.propose(value);
    cluster.run(LONG);
    expect(leader.raft.recentEntries(2, 1), "the start of the log has left memory").to.equal(null);
    cluster.heal();
    cluster.run(ELECTION_TICKS);
    expect(leader.status).to.include({ role: "leader", term });
    expect(followers[0].applied).to.deep.equal(values);
  });

  it("a follower that cannot reach the leader does not depose it through the other follower", () => {
    const { cluster, leader, followers } = ledCluster();
    const { term } = leader.status;
    cluster.cut(leader, followers[0]);
    followers[0].act((raft) => raft.peerDown(leader.id));
    cluster.run(LONG);
    expect(leader.status).to.include({ role: "leader", term });
  });

  it("a leader that hears no majority steps down", () => {
    const { cluster, leader } = ledCluster();
    cluster.isolate(leader);
    cluster.run(2 * ELECTION_TICKS);
    expect(leader.status.role).to.not.equal("leader");
    expect(leader.propose("late")).to.equal(null);
  });

  it("a node with a higher term rejoins the group", () => {
    const { cluster, followers } = ledCluster();
    cluster.isolate(followers[0]);
    campaign(cluster, followers[0]);
    cluster.run(LONG);
    cluster.heal();
    cluster.run(LONG);
    cluster.electLeader().propose("a");
    cluster.run(3);
    expect(followers[0].applied).to.deep.equal(["a"]);
  });

  for (const together of [true, false]) {
    it(`followers that see the leader die ${together ? "at once" : "in turn"} elect another without a tick`, () => {
      for (const order of [1, -1]) {
        const { cluster, leader, followers } = ledCluster();
        cluster.isolate(leader);
        for (const follower of order === 1 ? followers : followers.toReversed()) {
          follower.act((raft) => raft.peerDown(leader.id));
          if (!together) cluster.settle();
        }
        cluster.settle();
        const next = followers.filter(({ status }) => status.role === "leader");
        expect(next.map(({ status }) => status.term)).to.deep.equal([leader.status.term + 1]);
      }
    });
  }

  it("neither a request for votes nor a vote leaves a node before it is durable", () => {
    const cluster = new Cluster();
    const [candidate, voter, absent] = cluster.nodes;
    cluster.isolate(absent);
    candidate.autoSync = voter.autoSync = false;
    campaign(cluster, candidate);
    cluster.settle();
    expect(cluster.sent).to.deep.equal([]);
    candidate.sync();
    cluster.settle();
    expect(candidate.status.role).to.equal("candidate");
    voter.sync();
    cluster.settle();
    expect(candidate.status.role).to.equal("leader");
  });

  it("a restarted node does not vote twice in a term", () => {
    const cluster = new Cluster();
    const [first, voter, second] = cluster.nodes;
    cluster.isolate(second);
    campaign(cluster, first);
    cluster.settle((message) => message.kind !== "append");
    voter.restart();
    cluster.heal();
    cluster.isolate(first);
    campaign(cluster, second);
    cluster.settle();
    expect(second.status).to.include({ role: "candidate", term: first.status.term });
  });

  it("a leader whose disk hangs steps down and stays down", () => {
    const { cluster, leader, followers } = ledCluster();
    leader.autoSync = false;
    leader.propose("a");
    cluster.run(LONG);
    const next = cluster.electLeader(followers);
    const { term } = next.status;
    cluster.run(LONG);
    expect(next.status).to.include({ role: "leader", term });
    expect(next.applied).to.deep.equal(["a"]);
  });
});

describe("raft: replication", () => {
  it("commits nothing until it is durable on a majority", () => {
    const { cluster, leader, followers } = ledCluster();
    for (const node of cluster.nodes) node.autoSync = false;
    leader.propose("a");
    cluster.run(4);
    followers[0].sync();
    cluster.settle();
    expect(leader.applied).to.deep.equal([]);
    leader.sync();
    expect(leader.applied).to.deep.equal(["a"]);
  });

  it("an isolated leader's write is dropped when it rejoins", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(leader);
    leader.propose("orphan");
    cluster.electLeader(followers).propose("kept");
    cluster.heal();
    cluster.run(ELECTION_TICKS);
    expect(leader.applied).to.deep.equal(["kept"]);
  });

  it("of five nodes, a leader cut off with one follower commits nothing", () => {
    const { cluster, leader, followers } = ledCluster({ size: 5 });
    cluster.isolate(leader, followers[0]);
    leader.propose("minority");
    cluster.electLeader(followers.slice(1)).propose("majority");
    cluster.run(LONG);
    expect([...leader.applied, ...followers[0].applied]).to.deep.equal([]);
    expect(followers[1].applied).to.deep.equal(["majority"]);
  });

  it("does not commit an entry of an earlier term by counting its replicas", () => {
    const { cluster, leader, followers } = ledCluster({ maxAppendBytes: 1 });
    cluster.isolate(leader);
    leader.propose("old");
    cluster.settle();
    leader.restart();
    cluster.heal();
    cluster.isolate(followers[1]);
    campaign(cluster, leader);
    const withoutNoop = (message) => !message.entries?.some((entry) => entry.kind === "noop");
    cluster.run(ELECTION_TICKS - 1, [leader], withoutNoop);
    expect(followers[0].disk.log).to.have.length(2);
    expect(leader.status).to.include({ role: "leader", commitIndex: 0 });
    cluster.run(ELECTION_TICKS);
    expect(leader.applied).to.deep.equal(["old"]);
  });

  it("a write that completes behind a truncation does not acknowledge the entries that replace it", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(leader);
    leader.autoSync = false;
    for (const value of ["x", "y", "z"]) leader.propose(value);
    cluster.settle();
    cluster.heal();
    campaign(cluster, followers[0]);
    cluster.settle();
    followers[0].propose("kept");
    cluster.settle();
    expect(leader.status.lastIndex).to.equal(3);
    leader.sync(3);
    expect(leader.status.durableIndex).to.equal(1);
    leader.sync();
    expect(leader.status.durableIndex).to.equal(3);
  });

  it("pipelines appends up to the window, and sends a hung follower no more", () => {
    const { cluster, leader, followers } = ledCluster({ maxInflightBytes: 1000 });
    followers[0].autoSync = false;
    for (let i = 0; i < 20; i++) leader.propose(`v${i}`);
    cluster.run(LONG);
    const carried = cluster.sent.filter((message) => message.to === followers[0].id && message.entries?.length > 0);
    expect(carried.flatMap((message) => message.entries.map((entry) => entry.index))).to.deep.equal([1, 2, 3, 4, 5]);
    followers[0].autoSync = true;
    cluster.run(3);
    expect(followers[0].applied).to.have.length(20);
  });

  it("a heartbeat reply reopens a window whose appends were all lost", () => {
    const { cluster, leader } = ledCluster({ maxInflightBytes: 1000 });
    for (let i = 0; i < 20; i++) leader.propose(`v${i}`);
    cluster.settle(() => false);
    cluster.run(ELECTION_TICKS);
    for (const node of cluster.nodes) expect(node.applied).to.have.length(20);
  });
});

describe("raft: reads and transfer", () => {
  it("confirms a read with a majority", () => {
    const { cluster, leader } = ledCluster();
    const index = leader.propose("a");
    cluster.settle();
    const read = leader.read();
    expect(read.index).to.equal(null);
    cluster.settle();
    expect(read.index).to.equal(index);
  });

  it("a deposed leader that does not know it yet answers no read", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(leader);
    campaign(cluster, followers[0]);
    cluster.settle();
    followers[0].propose("newer");
    cluster.settle();
    const read = leader.read();
    cluster.heal();
    cluster.run(LONG);
    expect(read.index).to.equal(null);
  });

  it("brings the target up to date, then transfers leadership", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(followers[0]);
    leader.propose("a");
    cluster.settle();
    cluster.heal();
    expect(leader.act((raft) => raft.transferLeadership(followers[0].id))).to.equal(true);
    expect(leader.propose("refused")).to.equal(null);
    cluster.run(ELECTION_TICKS - 1);
    expect(followers[0].status.role).to.equal("leader");
    expect(followers[0].applied).to.deep.equal(["a"]);
  });

  it("picks a follower that answers", () => {
    for (const silent of [0, 1]) {
      const { cluster, leader, followers } = ledCluster();
      cluster.isolate(followers[silent]);
      cluster.run(ELECTION_TICKS);
      leader.act((raft) => raft.transferLeadership());
      cluster.settle();
      expect(followers[1 - silent].status.role).to.equal("leader");
    }
  });

  it("carries on when the target never answers", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(followers[0]);
    leader.act((raft) => raft.transferLeadership(followers[0].id));
    cluster.run(ELECTION_TICKS);
    expect(leader.propose("a")).to.not.equal(null);
  });
});

describe("raft: a node that lost its store", () => {
  it("gets the log again, and then counts again", () => {
    const { cluster, leader, followers } = ledCluster();
    leader.propose("a");
    cluster.run(3);
    followers[0].wipe();
    expect(followers[0].status.role).to.equal("learner");
    cluster.run(ELECTION_TICKS);
    cluster.isolate(followers[1]);
    leader.propose("b");
    cluster.run(3);
    expect(followers[0].applied).to.deep.equal(["a", "b"]);
  });

  it("does not help a node that lacks a committed entry to lead", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(followers[1]);
    leader.propose("a");
    cluster.settle();
    cluster.heal();
    cluster.isolate(leader);
    followers[0].wipe();
    cluster.run(LONG);
    campaign(cluster, followers[1]);
    cluster.settle();
    expect(cluster.leaders.size).to.equal(1);
    cluster.heal();
    cluster.run(LONG);
    for (const node of cluster.nodes) expect(node.applied).to.deep.equal(["a"]);
  });

  it("does not make a majority for a deposed leader that sends it the log", () => {
    const { cluster, leader, followers } = ledCluster();
    cluster.isolate(leader);
    campaign(cluster, followers[0]);
    cluster.settle();
    followers[0].propose("kept");
    cluster.settle();
    followers[1].wipe();
    cluster.heal();
    cluster.isolate(followers[0]);
    leader.propose("orphan");
    cluster.run(ELECTION_TICKS);
    expect(leader.applied).to.deep.equal([]);
    expect(followers[1].status.role).to.equal("learner");
  });
});
