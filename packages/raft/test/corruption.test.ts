import { expect } from "chai";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

const LONG = 20 * ELECTION_TICKS;
const leaders = (cluster) => cluster.nodes.filter(({ status }) => status.role === "leader");

/** "old" is on every node, and "new" is committed on the leader and the holder alone. */
function groupWithLaggard() {
  const cluster = new Cluster();
  const leader = cluster.electLeader();
  const [holder, laggard] = cluster.others(leader);
  leader.propose("old");
  cluster.run(2);
  cluster.isolate(laggard);
  leader.propose("new");
  cluster.run(2);
  expect(leader.applied).to.deep.equal(["old", "new"]);
  cluster.heal();
  laggard.restart();
  return { cluster, leader, holder, laggard };
}

const loseLastEntry = (node, hasEntriesPastCorruption?) =>
  node.shorten(node.disk.log.length - 1, hasEntriesPastCorruption);

describe("raft: a node whose log has been shortened", () => {
  it("neither leads nor helps a worse log to lead, until the node with the entries is back", () => {
    const { cluster, leader, holder } = groupWithLaggard();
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

  it("votes for a log that reaches what it owes, so one sound node can refill it and go on", () => {
    const { cluster, leader, holder, laggard } = groupWithLaggard();
    cluster.isolate(laggard);
    leader.shorten(0, true);
    expect(cluster.electLeader()).to.equal(holder);
    expect(holder.applied).to.deep.equal(["old", "new"]);
  });

  it("lets the best log that is left win once every member answers, and says so", () => {
    const { cluster, leader, holder, laggard } = groupWithLaggard();
    for (const node of [leader, holder]) loseLastEntry(node);
    cluster.committed.pop();
    cluster.isolate(laggard);
    cluster.run(LONG);
    expect(leaders(cluster)).to.deep.equal([]);

    cluster.heal();
    cluster.electLeader().propose("later");
    cluster.run(ELECTION_TICKS);
    for (const node of cluster.nodes) expect(node.applied).to.deep.equal(["old", "later"]);
    expect(cluster.uncleanElections).to.equal(1);
  });

  it("lets no worse log win while entries survive beyond the damage", () => {
    const { cluster, leader, holder } = groupWithLaggard();
    loseLastEntry(leader);
    holder.shorten(1, true);
    cluster.run(LONG);
    expect(leaders(cluster)).to.deep.equal([]);
  });
});
