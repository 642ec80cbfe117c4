import { expect } from "chai";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

const LONG = 20 * ELECTION_TICKS;
const leaders = (cluster) => cluster.nodes.filter(({ status }) => status.role === "leader");

/** "old" is on every node, and "new" is committed on the leader and the holder alone. */
function withLaggingNode() {
  const cluster = new Cluster();
  const leader = cluster.electLeader();
  const [holder, lagging] = cluster.others(leader);
  leader.propose("old");
  cluster.run(2);
  cluster.isolate(lagging);
  leader.propose("new");
  cluster.run(2);
  expect(leader.applied).to.deep.equal(["old", "new"]);
  cluster.heal();
  lagging.restart();
  return { cluster, leader, holder, lagging };
}

const loseLastEntry = (node, hasEntriesPastCorruption?) =>
  node.shorten(node.disk.log.length - 1, hasEntriesPastCorruption);

describe("raft: a node whose log has been shortened", () => {
  it("neither leads nor helps a worse log to lead, until the node with the entries is back", () => {
    const { cluster, leader, holder } = withLaggingNode();
    cluster.isolate(leader);
    loseLastEntry(holder);
    cluster.run(LONG);
    expect(holder.status.role).to.equal("learner");
    expect(leaders(cluster)).to.deep.equal([]);

    cluster.heal();
    expect(cluster.electLeader()).to.equal(leader);
    cluster.run(ELECTION_TICKS);
    expect(holder.applied).to.deep.equal(["old", "new"]);
    expect(holder.status.role).to.equal("follower");
    expect(cluster.uncleanElections).to.equal(0);
  });

  it("votes for a log that reaches its repair target, so one intact node can repair it and go on", () => {
    const { cluster, leader, holder, lagging } = withLaggingNode();
    cluster.isolate(lagging);
    leader.shorten(0, true);
    expect(cluster.electLeader()).to.equal(holder);
    expect(holder.applied).to.deep.equal(["old", "new"]);
  });

  it("lets the best log that is left win once every member answers, and says so", () => {
    const { cluster, leader, holder, lagging } = withLaggingNode();
    for (const node of [leader, holder]) loseLastEntry(node);
    cluster.committed.pop();
    cluster.isolate(lagging);
    cluster.run(LONG);
    expect(leaders(cluster)).to.deep.equal([]);

    cluster.heal();
    cluster.electLeader().propose("later");
    cluster.run(ELECTION_TICKS);
    for (const node of cluster.nodes) expect(node.applied).to.deep.equal(["old", "later"]);
    expect(cluster.uncleanElections).to.equal(1);
  });

  it("lets no worse log win while entries survive beyond the corruption", () => {
    const { cluster, leader, holder } = withLaggingNode();
    loseLastEntry(leader);
    holder.shorten(1, true);
    cluster.run(LONG);
    expect(leaders(cluster)).to.deep.equal([]);
  });
});
