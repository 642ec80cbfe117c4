import { expect } from "chai";
import { Cluster } from "./cluster.js";

function idleCluster(electionTicks) {
  const cluster = new Cluster({ heartbeatTicks: 2, electionTicks });
  const leader = cluster.electLeader();
  cluster.run(electionTicks);
  const heartbeatRoundsIn = (ticks) => {
    cluster.sent.length = 0;
    cluster.run(ticks);
    return cluster.sent.filter(({ kind }) => kind === "heartbeat").length / 2;
  };
  return { cluster, leader, heartbeatRoundsIn };
}

describe("raft: an idle Raft group", () => {
  it("skips every other heartbeat, unless the election timeout is too short for that", () => {
    expect(idleCluster(16).heartbeatRoundsIn(40)).to.equal(10);
    expect(idleCluster(15).heartbeatRoundsIn(40)).to.equal(20);
  });

  it("skips no heartbeat that tells of a commit, and none while a follower is behind", () => {
    const { cluster, leader, heartbeatRoundsIn } = idleCluster(16);
    const [follower] = cluster.others(leader);
    for (const value of ["a", "b"]) {
      leader.propose(value);
      cluster.settle();
      cluster.run(2);
      expect(follower.applied.at(-1)).to.equal(value);
    }
    cluster.isolate(follower);
    leader.propose("c");
    expect(heartbeatRoundsIn(8)).to.equal(4);
  });

  it("sends a message at the tick that it has called due, and at none before", () => {
    const { cluster, leader } = idleCluster(16);
    for (const node of [leader, leader, ...cluster.others(leader)]) {
      cluster.sent.length = 0;
      for (let left = node.raft.ticksUntilDue; left > 1; left--) node.act((raft) => raft.tick());
      expect(cluster.sent).to.deep.equal([]);
      node.act((raft) => raft.tick());
      expect(cluster.sent).to.not.deep.equal([]);
    }
  });

  it("has its next tick due as soon as the log grows", () => {
    const { cluster, leader } = idleCluster(16);
    cluster.run(leader.raft.ticksUntilDue);
    expect(leader.raft.ticksUntilDue).to.equal(4);
    leader.propose("a");
    expect(leader.raft.ticksUntilDue).to.equal(1);
  });
});
