/** Bugs to plant in consensus. */
import type { Bug } from "./bug.js";

export const RAFT_BUGS: readonly Bug[] = [
  {
    name: "follower accepts before its write is durable",
    file: "raft/src/follower.ts",
    right: 'state.sendAfterPersist(from, { kind: "appendAccepted", matchIndex,',
    wrong: 'state.send(from, { kind: "appendAccepted", matchIndex,',
  },
  {
    name: "vote not persisted",
    file: "raft/src/raft-state.ts",
    right: "this.#writes.save(this.#hardState);",
    wrong: 'if (Object.keys(change).join() !== "vote") this.#writes.save(this.#hardState);',
  },
  {
    name: "two votes in a term",
    file: "raft/src/election.ts",
    right: "const canVote = vote === null || vote === request.from;",
    wrong: "const canVote = true;",
  },
  {
    name: "vote for a shorter log",
    file: "raft/src/election.ts",
    right: "if (recovering || comparePoints(last, this.#state.log.last) < 0)",
    wrong: "if (recovering)",
  },
  {
    name: "commit of an earlier term by counting",
    file: "raft/src/leader.ts",
    right: "if (index >= this.firstIndex) this.#log.commitThrough(index);",
    wrong: "this.#log.commitThrough(index);",
  },
  {
    name: "a majority's syncs commit without watermarks",
    workload: "ordered",
    file: "raft/src/leader.ts",
    right: "this.#log.commitThrough(this.#syncedByEveryVoter());",
    wrong: "this.#log.commitThrough(this.#reachedByQuorum(this.#log.durableIndex, (peer) => peer.matchIndex));",
  },
  {
    name: "a watermark is written before its entries are synced",
    file: "commitlog/src/group-commit.ts",
    right: "await this.#log.append(entries);",
    wrong: `await this.#watermarkStage;
        const { index, term } = entries.at(-1) ?? this.#synced;
        if (index > this.#synced.index) await this.#votes.saveWatermark({ index, term });
        for (const { resolve } of batch) resolve();
        await this.#log.append(entries);`,
  },
  {
    name: "a wiped node votes",
    file: "raft/src/bootstrap.ts",
    right: "recovering: !clusterIdentity.initialMembers.some(({ storeId }) => storeId === this.#self.storeId)",
    wrong: "recovering: false",
  },
  {
    name: "a corrupted node votes by its truncated log",
    file: "raft/src/election.ts",
    right: 'return this.#state.hasEntriesPastCorruption ? "refused" : "grantedIfUnanimous";',
    wrong: 'return "granted";',
  },
  {
    name: "a leader with a hung disk does not step down",
    file: "raft/src/raft.ts",
    right:
      "if (!leader.tick() || hung) this.#election.becomeFollower(null);\n    else if (leader.diskLagging && !leader.transferring) this.transferLeadership();",
    wrong: "if (!leader.tick()) this.#election.becomeFollower(null);",
  },
  {
    name: "a snapshot omits membership changes",
    workload: "ordered",
    file: "raft/src/raft-state.ts",
    right: "members: log.membersAt(snapshot.index)",
    wrong: "members: initialMembers(this.config.voters)",
  },
];
