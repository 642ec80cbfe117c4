/** Bugs to plant in `emit` and its outbox. */
import type { Bug } from "./bug.js";

export const EMIT_BUGS: readonly Bug[] = [
  {
    name: "a handler that throws still emits",
    workload: "pipeline",
    file: "client/src/consumer/handler-pool.ts",
    right: 'emitted: outcome === "succeeded" ? emitted : null',
    wrong: 'emitted: outcome === "invalidated" ? null : emitted',
  },
  {
    name: "an emit is stored without the last ack of its entry",
    workload: "pipeline",
    file: "broker/src/state/emit-commands.ts",
    right: "for (const [from, to] of RangeSet.pairs(ack.ranges)) queue.markAcked(from, to);",
    wrong: "for (const [from, to] of RangeSet.pairs(ack.ranges)) queue.markAcked(from, Math.max(from + 1, to - 1));",
  },
  {
    name: "an outbox round that is sent again is stored again",
    workload: "pipeline",
    file: "broker/src/emit/round-receiver.ts",
    right: "outboxSessionId(topic, source, sourceClusterEpoch);",
    wrong: "outboxSessionId(topic, source, sourceClusterEpoch + Math.ceil(this.#leader.context.clock.now()));",
  },
  {
    name: "the outbox drops what a resized topic refused",
    workload: "pipeline",
    file: "broker/src/emit/outbox-forwarder.ts",
    right: "reply?.stored[i] !== true",
    wrong: "reply?.stored[i] === undefined",
  },
  {
    name: "a local emit overtakes the outbox",
    workload: "pipeline",
    file: "broker/src/state/emit-commands.ts",
    right: "if (outbox.get(topic) !== undefined) return false;",
    wrong: "if (outbox.get(topic) === null) return false;",
  },
  {
    name: "a key leaves a broker group before its emits have",
    workload: "pipeline",
    file: "broker/src/state/predecessors.ts",
    right: "hosted === undefined || state.outbox.holdsEmitsOf(name, queues.version)",
    wrong: "hosted === undefined",
  },
];
