import { expect } from "chai";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

/** A Raft group with a leader, in which no trailing watermark is raised until a test says so. */
function withStalledWatermarks(size = 3) {
  const cluster = new Cluster({ size });
  const leader = cluster.electLeader();
  cluster.run(2);
  for (const node of cluster.nodes) node.autoWatermark = false;
  const propose = (value, keep?) => {
    leader.propose(value);
    cluster.settle(keep);
  };
  return { cluster, leader, followers: cluster.others(leader), propose };
}

describe("raft: trailing watermarks", () => {
  it("commits an entry that every voter has synced, and keeps it though a voter loses it unawares", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    propose("a");
    expect(leader.applied).to.deep.equal(["a"]);
    expect(cluster.nodes.map(({ disk }) => disk.log.length - disk.watermark)).to.deep.equal([1, 1, 1]);

    cluster.isolate(leader);
    followers[0].loseTail();
    expect(cluster.electLeader(followers)).to.equal(followers[1]);
    expect(followers[1].applied).to.deep.equal(["a"]);
  });

  it("commits an entry that only a majority has synced once their watermarks cover it", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    cluster.isolate(followers[0]);
    propose("a");
    leader.raiseWatermark();
    expect(leader.applied).to.deep.equal([]);
    followers[1].raiseWatermark();
    cluster.settle();
    expect(leader.applied).to.deep.equal(["a"]);
  });

  it("lets no watermark trail while a voter is late, and lets them again once it has caught up", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    cluster.isolate(followers[0]);
    propose("a");
    for (const node of cluster.nodes) node.raiseWatermark();
    cluster.settle();
    cluster.run(2);
    propose("b");
    expect(leader.applied).to.deep.equal(["a", "b"]);

    cluster.heal();
    cluster.run(ELECTION_TICKS);
    propose("c");
    expect(leader.applied).to.deep.equal(["a", "b", "c"]);
    expect(leader.disk.watermark).to.equal(leader.disk.log.length - 1);
  });

  it("sends an entry again to a follower that has reported it synced and lost it", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    cluster.isolate(followers[0]);
    propose("a");
    followers[1].loseTail();
    followers[1].autoWatermark = true;
    leader.raiseWatermark();
    cluster.run(ELECTION_TICKS);
    expect(leader.applied).to.deep.equal(["a"]);
  });

  it("commits a membership only under watermarks", () => {
    const { cluster, leader, followers } = withStalledWatermarks();
    const index = leader.setRole(followers[0], null);
    cluster.settle();
    expect(leader.status.commitIndex).to.equal(index);
    for (const { disk } of [leader, followers[1]]) expect(disk.watermark).to.equal(index);
  });

  it("lets the watermark of neither a sole voter nor a read replica trail", () => {
    const alone = withStalledWatermarks(1);
    alone.propose("a");
    expect(alone.leader.disk.watermark).to.equal(2);

    const { cluster, leader, propose } = withStalledWatermarks();
    const reader = cluster.addNode(false);
    reader.autoWatermark = false;
    leader.setRole(reader, "reader");
    cluster.run(ELECTION_TICKS);
    propose("a");
    expect(reader.disk.watermark).to.equal(leader.status.lastIndex);
    expect(leader.disk.watermark).to.equal(leader.status.lastIndex - 1);
  });

  it("tells a leader that does not ask for it of no sync ahead of the watermark", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    propose("a", (message) => Object.assign(message, { watermarkMayTrail: false }));
    expect(leader.applied).to.deep.equal(["a"]);
    for (const { disk } of followers) expect(disk.watermark).to.equal(disk.log.length);
    expect(cluster.sent.filter(({ kind }) => kind === "appendSynced")).to.deep.equal([]);
  });
});
