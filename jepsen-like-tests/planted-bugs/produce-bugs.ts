/** Bugs to plant on the way from a producer into the log. */
import type { Bug } from "./bug.js";

export const PRODUCE_BUGS: readonly Bug[] = [
  {
    name: "no deduplication",
    file: "broker/src/state/producers.ts",
    right: "    if (firstSequence < queue.nextSequence) {",
    wrong:
      "    if (receipts.some((each) => each.firstSequence === firstSequence)) queue.nextSequence = firstSequence;\n    if (firstSequence < queue.nextSequence) {",
  },
  {
    name: "a gap in a producer's sequence is accepted",
    file: "broker/src/state/producers.ts",
    right: 'if (firstSequence > queue.nextSequence) return refused("OUT_OF_SEQUENCE", "an earlier batch is missing");',
    wrong: "queue.nextSequence = firstSequence;",
  },
  {
    name: "a failed send does not block its key",
    file: "client/src/producer/key-table.ts",
    right: "      throw error;",
    wrong: "      return;",
  },
  {
    name: "an unknown outcome reported as refused",
    file: "client/src/producer/pending-sends.ts",
    right: "send.reject(sendError(error, outcome, send.messageIds[0]));",
    wrong: 'send.reject(sendError(error, key === null ? "refused" : outcome, send.messageIds[0]));',
  },
  {
    name: "packed receipts swap their offsets",
    file: "frontends/src/native-grpc/producer-stream.ts",
    right: "reply.packed.offsets.push(receipt.offset);",
    wrong: "reply.packed.offsets.unshift(receipt.offset);",
  },
  {
    name: "a timer fires early",
    workload: "delayed",
    file: "broker/src/produce/validate-batch.ts",
    right: "by.value : nowMs + by.value",
    wrong: "by.value - 50 : nowMs + by.value",
  },
  {
    name: "dedup keys in flight are not counted",
    workload: "dedup",
    file: "broker/src/produce/proposal-queue.ts",
    right: "locks.acquire(run.lockNames)",
    wrong: "locks.acquire([])",
  },
  {
    name: "dedup keys of one frame are not compared",
    workload: "dedup",
    file: "broker/src/produce/proposal-queue.ts",
    right: "if (proposal.dedup.lockNames.some(isTaken)) break;",
    wrong: "if (proposal.dedup.lockNames.some(isTaken)) void 0;",
  },
  {
    name: "an operation gets its neighbour's result",
    file: "broker/src/leader/leadership.ts",
    right: "callbacks: proposals.map(({ done }) => done)",
    wrong: "callbacks: proposals.map(({ done }) => done).toReversed()",
  },
  {
    name: "a batch is sent message by message",
    workload: "batches",
    file: "client/src/producer/producer.ts",
    right: 'return new Promise((resolve, reject) => this.#submit(list, "batch", resolve, reject));',
    wrong:
      "return Promise.all(list.map((message, i) => this.send({ ...message, queueId: i > 2 ? 0 : message.queueId })));",
  },
  {
    name: "any dedup key unblocks a blocked key",
    workload: "defaults",
    file: "client/src/producer/key-block.ts",
    right: "id: JSON.stringify(dedupKeys)",
    wrong: "id: JSON.stringify(dedupKeys.length)",
  },
  {
    name: "a retry forgets the sends behind the failed one",
    workload: "defaults",
    file: "client/src/producer/key-table.ts",
    right: "[failed, ...behind]",
    wrong: "[failed, ...behind.slice(0, 0)]",
  },
  {
    name: "a send overtakes one that was just refused",
    workload: "defaults",
    file: "client/src/producer/blocked-sends.ts",
    right: "block === null ? !behindRefusal",
    wrong: "block === null ? !behindRefusal || request.dedupKeys.length > 0",
  },
  {
    name: "a duplicate on a blocked key is never answered",
    workload: "defaults",
    file: "client/src/producer/blocked-sends.ts",
    right: "receipts.length === request.messageIds.length",
    wrong: "receipts.length > request.messageIds.length",
  },
  {
    name: "a batch is stored without its duplicates",
    workload: "batches",
    file: "broker/src/produce/validate-batch.ts",
    right: "allOrNone: batch.allOrNone === true",
    wrong: "allOrNone: false",
  },
  {
    name: "a forwarded batch is sent again though stored",
    workload: "pop",
    file: "broker/src/api/forwarding/queue-sender.ts",
    right: "const receipt = receipts.get(batch.firstSequence);",
    wrong: "const receipt = receipts.get(this.#nextSequence);",
  },
];
