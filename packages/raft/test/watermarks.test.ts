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

  it("suspends trailing, for longer each time, when watermarks keep overtaking a voter that is never a tick late", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    const trails = () => leader.disk.watermark < leader.disk.log.length;
    const commit = (byWatermarks) => {
      const delayed = [];
      propose("v", (message) => !(byWatermarks && message.from === followers[0].id && delayed.push(message)));
      const trailed = trails();
      for (const node of [leader, followers[1]]) node.raiseWatermark();
      cluster.settle();
      cluster.inFlight.push(...delayed);
      followers[0].raiseWatermark();
      cluster.settle();
      return trailed;
    };
    for (let i = 0; i < 64; i++) expect(commit(i % 8 === 0), "now and then is noise").to.equal(true);
    const expectSuspension = (ticks) => {
      expect([1, 2, 3, 4, 5].map(() => commit(true))).to.deep.equal([true, true, true, true, false]);
      cluster.run(ticks - 1);
      expect(commit(false)).to.equal(false);
      cluster.run(1);
    };
    for (const ticks of [2, 4, 8, 16, 32, 64]) expectSuspension(Math.min(ticks, 2 * ELECTION_TICKS));
    for (let i = 0; i < 16; i++) expect(commit(false)).to.equal(true);
    expectSuspension(2);
  });

  it("stops reporting syncs on a follower whose watermark is stuck, and does not transfer leadership to it", () => {
    const { cluster, leader, followers, propose } = withStalledWatermarks();
    const [stuck, healthy] = followers;
    leader.autoWatermark = healthy.autoWatermark = true;
    propose("a");
    cluster.run(3);
    stuck.autoSync = false;
    propose("b");
    expect(stuck.writes.map(({ watermarkMayTrail }) => watermarkMayTrail)).to.deep.equal([false]);

    const tied = withStalledWatermarks(5);
    tied.followers[2].autoWatermark = true;
    tied.propose("a");
    tied.leader.act((raft) => raft.transferLeadership());
    expect(tied.cluster.sent.at(-1)).to.include({ kind: "timeoutNow", to: tied.followers[2].id });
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
