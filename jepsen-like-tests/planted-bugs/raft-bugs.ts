/** Bugs to plant in consensus. */
import type { Bug } from "./bug.js";

export const RAFT_BUGS: readonly Bug[] = [
  {
    name: "follower accepts before its write is durable",
    file: "raft/src/raft.ts",
    right: 'this.#sendAfterPersist(from, { kind: "appendAccepted", matchIndex,',
    wrong: 'this.#send(from, { kind: "appendAccepted", matchIndex,',
  },
  {
    name: "vote not persisted",
    file: "raft/src/raft.ts",
    right: "this.#saveHardState({ vote: request.from });",
    wrong: "this.#hardState = { ...this.#hardState, vote: request.from };",
  },
  {
    name: "two votes in a term",
    file: "raft/src/raft.ts",
    right: "const canVote = vote === null || vote === request.from;",
    wrong: "const canVote = true;",
  },
  {
    name: "vote for a shorter log",
    file: "raft/src/raft.ts",
    right: "if (recovering || comparePoints(last, this.#log.last) < 0)",
    wrong: "if (recovering)",
  },
  {
    name: "commit of an earlier term by counting",
    file: "raft/src/leader.ts",
    right: "if (index >= this.firstIndex) this.#log.commitThrough(index);",
    wrong: "this.#log.commitThrough(index);",
  },
  {
    name: "a wiped node voting",
    file: "raft/src/bootstrap.ts",
    right: "recovering: !clusterIdentity.initialMembers.some(({ storeId }) => storeId === this.#self.storeId)",
    wrong: "recovering: false",
  },
  {
    name: "a shortened node voting by what it has left",
    file: "raft/src/raft.ts",
    right: 'return this.#hasEntriesPastCorruption ? "refused" : "conceded";',
    wrong: 'return "granted";',
  },
  {
    name: "a leader with a hung disk stays",
    file: "raft/src/raft.ts",
    right:
      "if (!role.leader.tick() || hung) this.#becomeFollower(null);\n      else if (role.leader.diskLagging && !role.leader.transferring) this.transferLeadership();",
    wrong: "if (!role.leader.tick()) this.#becomeFollower(null);",
  },
  {
    name: "a checkpoint forgets the changes of members",
    workload: "ordered",
    file: "raft/src/raft.ts",
    right: "members: log.membersAt(snapshot.index)",
    wrong: "members: initialMembers(this.#config.voters)",
  },
];
