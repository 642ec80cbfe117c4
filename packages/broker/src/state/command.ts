/** Says which log format each kind of command needs, and which commands may share a log entry. */
import { StoreError } from "@ordomq/commitlog";
import { type Command, isDeadLetterTopic, messageOf } from "@ordomq/protocol";

/** From this log format on, an entry may hold many operations. */
export const SHARED_ENTRY_FORMAT = 5;

export type Change = NonNullable<Command["change"]>;

const NEEDS_FORMAT: Partial<Record<Change["$case"], number>> = {
  truncatePrefix: 2,
  rewritePending: 2,
  changeTopic: 2,
  deleteTopic: 2,
  deleteGroup: 2,
  setWritable: 2,
  changeNameServers: 2,
  popDeliver: 3,
  updateInFlight: 3,
  tick: 4,
  adoptTopic: 6,
  confirmHost: 6,
  clearPredecessors: 6,
  confirmReset: 6,
  ackAndEmit: 6,
  storeEmitted: 6,
  addToOutbox: 6,
  advanceOutbox: 6,
  expireMessages: 7,
  trimLog: 7,
  changeArchives: 7,
  markUploaded: 7,
  claimFolder: 7,
  discardDeadLetters: 7,
  keepDedupKeys: 7,
  keepDecisions: 7,
  joinGroup: 8,
  leaveGroup: 8,
  forgetClients: 8,
  commitClientOffset: 8,
  passFence: 8,
  changeLock: 8,
  recordSendBack: 8,
  listRetries: 8,
  setProgress: 8,
};

const SHAREABLE = new Set<Change["$case"]>([
  "openProducer",
  "closeProducers",
  "fenceQueue",
  "assignQueues",
  "acknowledge",
  "popDeliver",
  "updateInFlight",
  "clearPredecessors",
  "confirmReset",
  "advanceOutbox",
  "joinGroup",
  "leaveGroup",
  "forgetClients",
  "commitClientOffset",
  "passFence",
  "changeLock",
  "recordSendBack",
  "listRetries",
]);

export class FormatTooNew extends StoreError {
  constructor(part: string) {
    super("STORE_TOO_NEW", `the ${part} is from a newer OrdoMQ; upgrade this node`);
  }
}

/** The store has verified the checksum, so bytes that do not decode were written that way and cannot be repaired. */
export function decodeStored<T>(part: string, decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    if (error instanceof FormatTooNew) throw error;
    throw new StoreError("STORE_DAMAGED", `the store is corrupt: ${part} cannot be parsed (${messageOf(error)})`);
  }
}

export function formatOf(kind: Change["$case"]): number {
  return NEEDS_FORMAT[kind] ?? 1;
}

/**
 * Whether the command may share an entry with others. Only the frequent ones do. Many of the rest need an entry index
 * of their own, because it becomes the id of a topic or the location of a scheduled message.
 */
export function isShareable(change: Change): boolean {
  if (change.$case === "subscribe") return !isDeadLetterTopic(change.value.topic);
  return change.$case === "storeBatch" ? change.value.dueAtMs.length === 0 : SHAREABLE.has(change.$case);
}

export type Stamp = Pick<Command, "timeMs" | "clockUncertaintyMs" | "behindMs" | "leapMs">;
