import { expect } from "chai";
import { seededRandom } from "../../../test/support/basics.js";
import { comparePoints, Raft } from "../src/index.js";

export const ELECTION_TICKS = 10;

const text = (entry) => Buffer.from(entry.data).toString();
const same = (a, b) => a !== undefined && b !== undefined && a.term === b.term && text(a) === text(b);
const emptyDisk = (recovering) => ({
  hardState: { term: 0, vote: null, recovering, repairTarget: null },
  log: [],
  snapshot: null,
  watermark: 0,
});

/** The model disk never compacts, so the checks see every entry. A snapshot's state is the entries that it replaces. */
function applyWrite(disk, { hardState, truncateFrom, snapshot, entries }) {
  if (hardState) disk.hardState = hardState;
  if (truncateFrom !== null) disk.log.splice(truncateFrom - 1);
  if (snapshot) disk.snapshot = snapshot;
  if (snapshot && disk.log[snapshot.index - 1]?.term !== snapshot.term) disk.log = [...snapshot.state];
  disk.log.push(...entries);
}

class Node {
  disk = emptyDisk(false);
  starts = 0;
  hasEntriesPastCorruption = false;
  lastMembership = 0;
  /** While false, writes wait for `sync()`. */
  autoSync = true;
  /** While false, trailing watermarks wait for `raiseWatermark()`. */
  autoWatermark = true;
  /** The last entry that the node has lost without knowing it. */
  lostUnawares = { index: 0, term: 0 };
  reads = new Map();

  constructor(cluster, id) {
    this.cluster = cluster;
    this.id = id;
    this.restart();
  }

  get status() {
    return this.raft.status;
  }

  /** Starts from what is durable; everything else is lost. */
  restart() {
    const { hardState, log, snapshot } = this.disk;
    const kept = log.slice(Math.max(0, (snapshot?.index ?? 0) - 1));
    this.disk.watermark = log.length;
    this.syncedId = null;
    this.writes = [];
    this.loads = [];
    this.view = { hardState, log: [...log] };
    this.checkedCommit = 0;
    this.raft = new Raft(
      { ...this.cluster.config, id: this.id, recoveryId: `${this.id}/${this.starts++}` },
      {
        hardState,
        snapshot,
        membershipChanges: log.slice(snapshot?.index).filter(({ kind }) => kind === "members"),
        termStarts: kept.filter((entry, i) => entry.term !== kept[i - 1]?.term),
        lastIndex: log.length,
        commitIndex: 0,
        hasEntriesPastCorruption: this.hasEntriesPastCorruption,
      },
    );
    this.pump();
  }

  wipe() {
    this.disk = emptyDisk(true);
    this.restart();
  }

  /** Restarts with only the first `kept` entries, as the store does after corruption. */
  shorten(kept, hasEntriesPastCorruption = false) {
    const { hardState, log } = this.disk;
    const [repairTarget] = [log.at(-1), hardState.repairTarget].filter(Boolean).toSorted((a, b) => comparePoints(b, a));
    const snapshot = kept < this.disk.snapshot?.index ? null : this.disk.snapshot;
    if (snapshot !== this.disk.snapshot) kept = 0;
    if (kept < log.length) this.disk = { hardState: { ...hardState, repairTarget }, log: log.slice(0, kept), snapshot };
    this.lastMembership = Math.max(this.lastMembership, log.findLast(({ kind }) => kind === "members")?.index ?? 0);
    this.hasEntriesPastCorruption = hasEntriesPastCorruption || kept < this.lastMembership;
    this.restart();
  }

  /** Restarts without the entries past its watermark, which the store takes for a torn write. */
  loseTail() {
    const { log, watermark } = this.disk;
    if (watermark < log.length && comparePoints(log.at(-1), this.lostUnawares) > 0) this.lostUnawares = log.at(-1);
    this.cluster.committedEntriesLost += log
      .slice(watermark)
      .filter((entry) => same(entry, this.cluster.committed[entry.index - 1]?.entry)).length;
    log.length = watermark;
    this.restart();
  }

  /** Restarts with its log, but without its term and vote. */
  forgetVote() {
    this.disk.hardState = { term: this.disk.log.at(-1)?.term ?? 0, vote: null, recovering: true, repairTarget: null };
    this.restart();
  }

  get corrupted() {
    const { hardState, log } = this.disk;
    const lacksLostEntries = comparePoints(log.at(-1) ?? { index: 0, term: 0 }, this.lostUnawares) < 0;
    return hardState.recovering || hardState.repairTarget !== null || lacksLostEntries;
  }

  act(action) {
    const result = action(this.raft);
    this.pump();
    return result;
  }

  propose(value) {
    return this.act((raft) => raft.propose(Buffer.from(value)));
  }

  compact(index) {
    const { log } = this.view;
    const snapshot = { index, term: log[index - 1]?.term, state: log.slice(0, index), decidedAt: index };
    this.act((raft) => raft.compact(snapshot));
  }

  /** Gives the other node this role, or removes it. */
  setRole({ id }, role) {
    const others = this.raft.members.filter((member) => member.id !== id);
    return this.act((raft) => raft.changeMembers(role === null ? others : [...others, { id, address: "", role }]));
  }

  read() {
    const read = { mustSee: this.cluster.committed.length, index: null };
    const id = this.reads.size;
    this.reads.set(id, read);
    this.act((raft) => raft.readIndex(id));
    return read;
  }

  sync(count = Infinity) {
    for (const { id, write, watermarkMayTrail } of this.writes.splice(0, count)) {
      applyWrite(this.disk, write);
      this.syncedId = id;
      if (watermarkMayTrail) this.act((raft) => raft.synced(id));
      if (!watermarkMayTrail || this.autoWatermark) this.raiseWatermark();
    }
    for (const { peer, term, from, maxBytes } of this.loads.splice(0)) {
      const entries =
        from <= this.disk.snapshot?.index ? [] : this.disk.log.slice(from - 1, from + Math.floor(maxBytes / 512));
      this.act((raft) => raft.loaded(peer, term, entries));
    }
  }

  raiseWatermark() {
    const id = this.syncedId;
    this.syncedId = null;
    this.disk.watermark = this.disk.log.length;
    if (id !== null) this.act((raft) => raft.persisted(id));
  }

  pump() {
    const effects = this.raft.takeEffects();
    for (const effect of effects) {
      if (effect.kind === "send") this.cluster.post(effect.message);
      if (effect.kind === "uncleanElection") this.cluster.uncleanElections++;
      if (effect.kind === "load") this.loads.push(effect);
      if (effect.kind === "persist") {
        this.writes.push(effect);
        applyWrite(this.view, effect.write);
      }
      if (effect.kind === "readReady") {
        const read = this.reads.get(effect.id);
        read.index = effect.index;
        expect(effect.index, "linearizable read").to.be.at.least(read.mustSee);
      }
    }
    this.cluster.check(this, effects);
  }

  /** The commands that this node knows to be committed. */
  get applied() {
    const entries = this.view.log.slice(0, this.status.commitIndex);
    return entries.filter((entry) => entry.kind === "command").map(text);
  }
}

/**
 * A Raft group whose network and disks advance only when a test says so. Raft's safety properties are checked after
 * every step.
 */
export class Cluster {
  inFlight = [];
  sent = [];
  cuts = new Set();
  /** Each entry that any node has seen committed, with the term in which that was first seen. */
  committed = [];
  leaders = new Map();
  uncleanElections = 0;
  /** How many committed entries `loseTail` has taken from a node. */
  committedEntriesLost = 0;
  nodes = [];

  constructor({ size = 3, seed = 1, ...config } = {}) {
    const voters = Array.from({ length: size }, (_, i) => `n${i}`);
    this.config = {
      voters,
      heartbeatTicks: 2,
      electionTicks: ELECTION_TICKS,
      maxAppendBytes: 600,
      maxInflightBytes: 2000,
      catchUpBytesPerTick: 2000,
      cacheBytes: 2000,
      random: seededRandom(seed),
      ...config,
    };
    for (const id of voters) this.nodes.push(new Node(this, id));
  }

  /** A node with a new store, which is not a member yet. A real one cannot know that it has never voted. */
  addNode(recovering = true) {
    const node = new Node(this, `n${this.nodes.length}`);
    this.nodes.push(node);
    if (recovering) node.wipe();
    return node;
  }

  others(...nodes) {
    return this.nodes.filter((node) => !nodes.includes(node));
  }

  post(message) {
    this.sent.push(message);
    this.inFlight.push(message);
  }

  deliver(message) {
    if (this.cuts.has(`${message.from}>${message.to}`)) return;
    this.nodes.find((node) => node.id === message.to).act((raft) => raft.step(message));
  }

  cut(a, b) {
    this.cuts.add(`${a.id}>${b.id}`).add(`${b.id}>${a.id}`);
  }

  isolate(...side) {
    for (const a of side) for (const b of this.others(...side)) this.cut(a, b);
  }

  heal() {
    this.cuts.clear();
  }

  /** Delivers messages and finishes writes until nothing moves, without time passing. */
  settle(keep = (_message) => true) {
    const busy = (node) => node.autoSync && node.writes.length + node.loads.length > 0;
    for (let rounds = 0; this.inFlight.length > 0 || this.nodes.some(busy); rounds++) {
      expect(rounds, "rounds without a tick").to.be.below(10_000);
      for (const message of this.inFlight.splice(0)) if (keep(message)) this.deliver(message);
      for (const node of this.nodes.filter(busy)) node.sync();
    }
  }

  run(ticks, nodes = this.nodes, keep?) {
    for (let i = 0; i < ticks; i++) {
      for (const node of nodes) node.act((raft) => raft.tick());
      this.settle(keep);
    }
  }

  electLeader(among = this.nodes) {
    for (let i = 0; i < 50 * ELECTION_TICKS; i++) {
      this.run(1);
      // A node that has been removed can be left with any term.
      const counted = among.filter(({ id }) =>
        among.every(({ raft, status }) => status.role !== "leader" || raft.members.some((member) => member.id === id)),
      );
      const newest = Math.max(...counted.map((node) => node.status.term));
      const leader = among.find(({ status }) => status.leaderStartIndex !== null && status.term === newest);
      if (leader && leader.status.commitIndex >= leader.status.leaderStartIndex) return leader;
    }
    throw new Error("no leader was elected");
  }

  check(node, effects) {
    const { role, term, commitIndex } = node.status;
    const { log } = node.view;
    if (role === "leader") {
      expect(this.leaders.get(term) ?? node.id, `election safety in term ${term}`).to.equal(node.id);
      this.leaders.set(term, node.id);
      const missing = this.committed.find(({ entry, seenIn }) => seenIn < term && !same(log[entry.index - 1], entry));
      expect(missing, `leader completeness of ${node.id} in term ${term}`).to.equal(undefined);
    }
    for (const entry of log.slice(node.checkedCommit, commitIndex)) {
      this.committed[entry.index - 1] ??= { entry, seenIn: term };
      expect(same(this.committed[entry.index - 1].entry, entry), `state machine safety at ${entry.index}`).to.equal(
        true,
      );
    }
    node.checkedCommit = commitIndex;
    if (!effects.some((effect) => effect.kind === "persist")) return;
    for (const other of this.others(node)) {
      const lastShared = log.findLastIndex((entry, i) => other.view.log[i]?.term === entry.term);
      const differs = log.slice(0, lastShared + 1).findIndex((entry, i) => !same(entry, other.view.log[i]));
      expect(differs, `log matching of ${node.id} and ${other.id}`).to.equal(-1);
    }
  }
}
