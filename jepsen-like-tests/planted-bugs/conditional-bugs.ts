/** Bugs to plant in conditional sends and in `lastMessage`. */
import type { Bug } from "./bug.js";

export const CONDITIONAL_BUGS: readonly Bug[] = [
  {
    name: "a condition ignores sends proposed during its look-up",
    workload: "conditional",
    file: "broker/src/produce/key-watch.ts",
    right: "if (this.#byTopic.size > 0) this.#onProposed(operation);",
    wrong: "if (this.#byTopic.size < 0) this.#onProposed(operation);",
  },
  {
    name: "a condition ignores a key's earlier broker group",
    workload: "conditional",
    file: "broker/src/produce/last-position.ts",
    right: "shards.length === 1",
    wrong: "shards.length >= 1",
  },
  {
    name: "sends behind a loser are sent again",
    workload: "conditional",
    file: "client/src/producer/key-table.ts",
    right: "if (send.serial > serial && !this.isSuperseded(send)) this.#superseded.set(send, error);",
    wrong: "if (send.serial < serial) this.#superseded.set(send, error);",
  },
  {
    name: "lastMessage trusts a key's earlier broker group",
    workload: "conditional",
    file: "routing/src/key-history.ts",
    right: "if (brokerName === undefined) return last;",
    wrong: "if (brokerName === undefined || (known === null && last !== null)) return last;",
  },
];
