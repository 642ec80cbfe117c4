/** Bugs to plant in what serves RocketMQ's classic clients. */
import type { Bug } from "./bug.js";

const FRONT_END = "frontends/src/rocketmq-remoting/broker";

const BUGS: readonly Bug[] = [
  {
    name: "a new leader forgets the classic locks",
    file: "broker/src/consume/clients/locks.ts",
    right: "?? this.#beganAtMs)",
    wrong: "?? this.#beganAtMs - config.lockLeaseMs)",
  },
  {
    name: "a disconnect releases a classic lock",
    file: "broker/src/consume/clients/locks.ts",
    right: 'lockHolder !== "" && !this',
    wrong: "this.#leader.leadership.state.clientGroups.get(request.group)?.members.has(lockHolder) && !this",
  },
  {
    name: "a classic connection's sends overtake each other",
    file: "broker/src/api/forwarding/queue-sender.ts",
    right: "[...notStored, ...this.#waiting]",
    wrong: "[...this.#waiting, ...notStored]",
  },
  {
    name: "a classic commit also acks the pending retries",
    file: "broker/src/state/queue-consume-state.ts",
    right: "this.acked.addAll(this.#withoutPending(this.clientOffset, offset));",
    wrong: "if (offset > this.clientOffset) this.markAcked(this.clientOffset, offset);",
  },
  {
    name: "a classic commit ends a retry that failed again",
    file: "broker/src/state/client-view.ts",
    right: "queue?.client?.retryOffsets.get(entry.offset) === retryOffset",
    wrong: "queue !== undefined",
  },
  {
    name: "a classic commit is answered before it is logged",
    file: "broker/src/consume/clients/client-groups-service.ts",
    right: "await this.#commits.flush(view);\n      return { ignored };",
    wrong: "return { ignored };",
  },
  {
    name: "a classic query of an offset fails during an election",
    file: `${FRONT_END}/consuming/offsets.ts`,
    right: "=> queryOffset(context, call),",
    wrong: "=> (context.cluster.leaderless ? { code: RESPONSE.serviceNotAvailable } : queryOffset(context, call)),",
  },
  {
    name: "a new leader forgets the classic members",
    file: "broker/src/consume/clients/members.ts",
    right: "Math.max(this.#beganAtMs,",
    wrong: "Math.max(this.#beganAtMs - context.config.clientTimeoutMs,",
  },
  {
    name: "a classic consumer gets one retry too few",
    file: "broker/src/consume/clients/send-back.ts",
    right: "failures >= limit",
    wrong: "failures + 1 >= limit",
  },
  {
    name: "a classic rollback in answer to a check commits",
    file: `${FRONT_END}/sending/transactions.ts`,
    right: "const release = decision === SYS_FLAG.committed;",
    wrong: 'const release = decision === SYS_FLAG.committed || request.fields.get("fromTransactionCheck") === "true";',
  },
  {
    name: "a move from classic clients loses the place",
    file: "broker/src/state/client-membership.ts",
    right: "earlier.clients = undefined;",
    wrong: "earlier.clients = undefined;\nfor (const queue of earlier.queues) queue.lowerClientOffset(0);",
  },
];

export const REMOTING_BUGS: readonly Bug[] = BUGS.map((bug) => ({ ...bug, workload: "remoting" }));
