/** Bugs to plant in live resizing, and in the readers that follow a key across it. */
import type { Bug } from "./bug.js";

export const RESIZE_BUGS: readonly Bug[] = [
  {
    name: "a queue does not wait for its predecessors",
    workload: "resize",
    file: "broker/src/state/predecessors.ts",
    right: "if (unfinished !== null) return {",
    wrong: "if (unfinished !== null && unfinished < 0) return {",
  },
  {
    name: "predecessors in another broker group count as finished",
    workload: "resize",
    file: "broker/src/consume/dispatch/generation-gate.ts",
    right: "finished[i] === true",
    wrong: "finished[i] !== undefined",
  },
  {
    name: "a replay begins before a reset has reached every host",
    workload: "resize",
    file: "broker/src/state/predecessors.ts",
    right: "versions.length > 1 ? (state.subscriptions",
    wrong: "versions.length < 0 ? (state.subscriptions",
  },
  {
    name: "a new queue takes sends before the old host has stopped",
    workload: "resize",
    file: "broker/src/state/topics.ts",
    right: "if (hosted.awaitedHosts.length === 0) return hosted;",
    wrong: "if (hosted.awaitedHosts.length >= 0) return hosted;",
  },
  {
    name: "a new leader abandons an unfinished resize",
    workload: "resize",
    file: "broker/src/admin/topic-exchange.ts",
    right: "if (awaitedHosts.length > 0) this.#confirmAwaited",
    wrong: "if (awaitedHosts.length < 0) this.#confirmAwaited",
  },
  {
    name: "readTopic does not wait for predecessors",
    workload: "resize",
    file: "client/src/reader/shard-cursor.ts",
    right: "last.version)) return false;",
    wrong: "last.version)) break;",
  },
  {
    name: "readKey stops at a key's first broker group",
    workload: "resize",
    file: "routing/src/key-history.ts",
    right: "if (pages.some(mayGetMore)) return;",
    wrong: "if (pages.some(mayGetMore) || !names.includes(hosts.home)) return;",
  },
];
