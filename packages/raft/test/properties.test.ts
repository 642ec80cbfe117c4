import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { Cluster, ELECTION_TICKS } from "./cluster.js";

const pick = fc.nat(1000);
const step = (weight, kind) => ({ weight, arbitrary: fc.record({ kind: fc.constant(kind), a: pick, b: pick }) });
const schedule = fc.array(
  fc.oneof(
    step(10, "deliver"),
    step(8, "round"),
    step(6, "sync"),
    step(5, "tick"),
    step(6, "propose"),
    step(3, "run"),
    step(3, "campaign"),
    step(2, "read"),
    step(2, "drop"),
    step(1, "repeat"),
    step(1, "crash"),
    step(1, "wipe"),
    step(2, "shorten"),
    step(3, "watermark"),
    step(3, "loseTail"),
    step(1, "forgetVote"),
    step(1, "cut"),
    step(1, "isolate"),
    step(2, "heal"),
    step(1, "peerDown"),
    step(1, "transfer"),
    step(2, "compact"),
    step(4, "setRole"),
  ),
  { minLength: 100, maxLength: 400, size: "max" },
);

function play(cluster, { kind, a, b }, serial, changing) {
  const { nodes, inFlight } = cluster;
  const node = nodes[a % nodes.length];
  const other = nodes[b % nodes.length];
  const leaders = nodes.filter(({ status }) => status.role === "leader");
  const leader = leaders[a % leaders.length] ?? node;
  // While members change there are always three voters or more.
  const corrupted = nodes.filter((each) => each === node || each.corrupted).length;
  const mayBeCorrupted = corrupted < (changing ? 3 : nodes.length) / 2;
  const roles = new Map(leader.raft.members.map(({ id, role }) => [id, role]));
  const removable =
    other !== leader &&
    (roles.get(other.id) !== "voter" || [...roles.values()].filter((role) => role === "voter").length > 3);
  const actions = {
    deliver: () => inFlight.splice(a % inFlight.length, 1).forEach((message) => cluster.deliver(message)),
    round: () => inFlight.splice(0).forEach((message) => cluster.deliver(message)),
    drop: () => inFlight.splice(a % inFlight.length, 1 + (b % 3)),
    repeat: () => cluster.sent.length > 0 && inFlight.push(cluster.sent.at(-1 - (a % cluster.sent.length))),
    sync: () => nodes.forEach((each, i) => (b >> i) % 2 === 1 && each.sync(1 + (a % 3))),
    tick: () => Array.from({ length: b % ELECTION_TICKS }, () => node.act((raft) => raft.tick())),
    run: () => cluster.run(b % (2 * ELECTION_TICKS)),
    propose: () => leader.propose(`v${serial}`),
    read: () => leader.read(),
    campaign: () =>
      node.act((raft) => raft.step({ kind: "timeoutNow", from: other.id, to: node.id, term: node.status.term })),
    crash: () => node.restart(),
    wipe: () => mayBeCorrupted && node.wipe(),
    shorten: () => mayBeCorrupted && node.shorten(Math.max(0, node.disk.log.length - 1 - (b % 7)), b % 2 === 0),
    watermark: () => nodes.forEach((each, i) => (b >> i) % 2 === 1 && each.raiseWatermark()),
    // An entry gets as far as it can without any trailing watermark. Then a node loses it, and the leader may be cut off.
    loseTail: () => {
      if (b % 2 === 0) cluster.cut(leader, other);
      leader.propose(`v${serial}`);
      cluster.settle();
      if (nodes.filter((each) => each === node || each.corrupted).length < (changing ? 3 : nodes.length) / 2)
        node.loseTail();
      if (b % 3 === 0) cluster.isolate(leader);
    },
    forgetVote: () => mayBeCorrupted && node.forgetVote(),
    cut: () => cluster.cuts.add(`${node.id}>${other.id}`),
    isolate: () => cluster.isolate(leader),
    compact: () => node.compact(Math.max(1, node.status.commitIndex - (b % 3))),
    setRole: () =>
      changing && removable && leader.setRole(other, roles.has(other.id) ? null : a % 5 === 0 ? "reader" : "joining"),
    heal: () => cluster.heal(),
    peerDown: () => node.act((raft) => raft.peerDown(other.id)),
    transfer: () => leader.act((raft) => raft.transferLeadership(other.id)),
  };
  actions[kind]();
}

describe("raft: random schedules", () => {
  for (const [size, extraNodes] of [
    [1, 0],
    [2, 0],
    [3, 0],
    [4, 0],
    [5, 0],
    [3, 3],
  ]) {
    it(`a group of ${size}${extraNodes ? " whose members change" : ""} keeps election safety, log matching, leader completeness and state machine safety`, () => {
      const seen = { runs: 0, terms: 0, commits: 0, changes: 0, installs: 0, lost: 0 };
      fc.assert(
        fc.property(fc.integer(), schedule, (seed, steps) => {
          const cluster = new Cluster({ size, seed });
          for (let i = 0; i < extraNodes; i++) cluster.addNode(false);
          for (const node of cluster.nodes) node.autoWatermark = false;
          steps.forEach((each, serial) => play(cluster, each, serial, extraNodes > 0));
          seen.changes += cluster.committed.filter(({ entry }) => entry.kind === "members").length;
          seen.installs += cluster.sent.filter(({ kind }) => kind === "installSnapshot").length;
          seen.lost += cluster.committedEntriesLost;
          seen.runs++;
          seen.terms += cluster.leaders.size;
          seen.commits += cluster.committed.length;

          cluster.heal();
          for (const node of cluster.nodes) {
            node.autoWatermark = true;
            node.raiseWatermark();
          }
          cluster.run(5 * ELECTION_TICKS);
          const leader = cluster.electLeader();
          leader.propose("last");
          cluster.run(2 * ELECTION_TICKS);
          for (const { id, role } of leader.raft.members) {
            const node = cluster.nodes.find((each) => each.id === id);
            expect(node.applied.at(-1), `progress on ${id}`).to.equal("last");
            expect(node.status.role === "learner").to.equal(role === "reader");
          }
        }),
        propertyRuns(150),
      );
      expect(seen.terms / seen.runs, "leaders in an average run").to.be.above(2);
      expect(seen.commits / seen.runs, "commits in an average run").to.be.above(5);
      if (size > 2) expect(seen.installs / seen.runs, "installs in an average run").to.be.above(0.2);
      if (size > 2) expect(seen.lost / seen.runs, "committed entries lost in an average run").to.be.above(0.1);
      if (extraNodes > 0) expect(seen.changes / seen.runs, "changes in an average run").to.be.above(2);
    });
  }
});
