/** Decides which of a consumer's calls can be stored, and builds the operations of their log entry. */
import {
  type Ack,
  checkBatch,
  checkEmitted,
  type EmitResult,
  invalid,
  LIMITS,
  type LocalTarget,
  OrdoError,
  type QueueAssignment,
  type Topic,
} from "@ordomq/protocol";
import { resolveQueue } from "@ordomq/routing";
import { RangeSet } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import { dueTimeOf } from "../produce/validate-batch.js";
import { takesEmitsDirectly } from "../state/emit-commands.js";
import { NO_RECORDS, type Operation } from "../state/entry-data.js";
import { generationAt } from "../state/generations.js";
import { bytesOfItem } from "../state/outbox.js";
import type { QueueConsumeState } from "../state/queue-consume-state.js";
import type { SubscriptionName } from "../state/subscriptions.js";
import type { Target } from "./emit-targets.js";
import type { EmittedRecord, EmittingCall } from "./emitting-calls.js";
import { joinRecords, type PlacedRecord, routeBatches } from "./routed-batches.js";

/** A consumer's window keeps a queue far below this many acknowledged ranges, unless the consumer is faulty. */
const MAX_ACKED_RANGES = 4 * LIMITS.prefetch;

/** The accepted messages for one topic, in order. */
interface TopicEmits {
  readonly topic: Topic;
  readonly messages: PlacedRecord[];
  /** No message has a dedup key or a delay. Those need the look-ups and entries of an ordinary send. */
  plain: boolean;
}

export interface Selection {
  readonly result: EmitResult;
  /** The offsets of the accepted calls, and those of them that the entry must acknowledge. */
  readonly accepted: RangeSet;
  readonly open: RangeSet;
  /** The offsets of the accepted calls that an earlier attempt has stored. */
  readonly repeated: RangeSet;
  readonly byTopic: ReadonlyMap<string, TopicEmits>;
  /** The index edits that the messages' look-up keys cost each replica. */
  readonly edits: number;
}

export interface EmitPlan {
  readonly operations: readonly Operation[];
  /** What the entry adds to the outbox of each topic. */
  readonly outboxBytes: ReadonlyMap<string, number>;
}

/** Accepts the calls up to the first that must be refused. `targets` has each topic, or the reason to refuse it. */
export function selectCalls(
  leader: LeaderContext,
  queue: QueueConsumeState,
  calls: readonly EmittingCall[],
  targets: ReadonlyMap<string, Target | OrdoError>,
): Selection {
  const result: EmitResult = { accepted: 0, repeated: [], deadLettered: [], refusal: undefined, topic: "" };
  const selection = {
    result,
    accepted: new RangeSet(),
    open: new RangeSet(),
    repeated: new RangeSet(),
    byTopic: new Map<string, TopicEmits>(),
    edits: 0,
  };
  const lastStored = new RangeSet(queue.lastEmittingAck);
  for (const { offsets, emitted } of calls) {
    const open = offsets.filter((offset) => queue.needsDelivery(offset));
    const checked: CheckedRecord[] = [];
    try {
      if (open.length > 0) checkOffsets(queue, offsets, open, emitted.length > 0);
      for (const each of open.length > 0 ? emitted : []) {
        result.topic = each.topic;
        checked.push(checkRecord(leader, each, targets.get(each.topic)));
      }
      result.topic = "";
    } catch (error) {
      if (!(error instanceof OrdoError)) throw error;
      result.refusal = { code: error.code, message: error.message };
      break;
    }
    if (open.length === 0) {
      const wasStored = offsets.every((offset) => lastStored.has(offset));
      (wasStored ? result.repeated : result.deadLettered).push(result.accepted);
      if (wasStored) for (const offset of offsets) selection.repeated.add(offset);
    }
    result.accepted++;
    for (const offset of offsets) selection.accepted.add(offset);
    for (const offset of open) selection.open.add(offset);
    for (const message of checked) {
      const { topic } = message;
      let emits = selection.byTopic.get(topic.name);
      if (emits === undefined) selection.byTopic.set(topic.name, (emits = { topic, messages: [], plain: true }));
      emits.messages.push(message);
      emits.plain &&= message.plain;
      selection.edits += message.edits;
    }
  }
  return selection;
}

/** `mayStoreHere` says whether a topic's messages may skip the outbox, as far as the state machine cannot tell. */
export function planEntry(
  { leadership, context }: LeaderContext,
  { name, consumerId }: { readonly name: SubscriptionName; readonly consumerId: string },
  { queueId, epoch }: QueueAssignment,
  { open, repeated, byTopic }: Selection,
  mayStoreHere: (topic: Topic) => boolean,
): EmitPlan {
  const { topics, outbox } = leadership.state;
  const sourceVersion = generationAt(topics.get(name.topic), queueId, open.first).version;
  const localTargets: LocalTarget[] = [];
  const ack: Ack = { queueId, epoch, nextOffset: 0, ranges: [...open.bounds] };
  const repeatedRanges = [...repeated.bounds];
  const header = { subscriber: name, sourceTopic: name.topic, consumerId, ack, localTargets, repeatedRanges };
  const operations: Operation[] = [{ change: { $case: "ackAndEmit", value: header }, records: NO_RECORDS }];
  const outboxBytes = new Map<string, number>();
  for (const { topic, messages, plain } of byTopic.values()) {
    const rotation = Math.floor(context.random.fraction() * LIMITS.queuesPerShard);
    const batches = plain && mayStoreHere(topic) ? routeBatches(topic, messages, rotation) : [];
    const local = { topic: topic.name, queueMapId: topic.queueMapId, queueIds: batches.map((each) => each.queueId) };
    if (batches.length > 0 && takesEmitsDirectly(topics, outbox, local)) {
      localTargets.push(local);
      for (const batch of batches) {
        const value = { topic: topic.name, queueId: batch.queueId, count: batch.records.length };
        operations.push({ change: { $case: "storeEmitted", value }, records: joinRecords(batch.records) });
      }
      continue;
    }
    const hosts = topic.shards.map(({ brokerName }) => brokerName);
    const placements = messages.flatMap(({ placement }, position) => (placement ? { ...placement, position } : []));
    const target = { target: topic.name, targetRevision: topic.revision, targetCreationId: topic.creationId, hosts };
    const value = { ...target, count: messages.length, placements, sourceVersion };
    const records = joinRecords(messages.map(({ record }) => record));
    operations.push({ change: { $case: "addToOutbox", value }, records });
    outboxBytes.set(topic.name, bytesOfItem({ records, placements, hosts }));
  }
  return { operations, outboxBytes };
}

interface CheckedRecord extends PlacedRecord {
  readonly topic: Topic;
  readonly plain: boolean;
  readonly edits: number;
}

function checkOffsets(
  { acked }: QueueConsumeState,
  all: readonly number[],
  open: readonly number[],
  emits: boolean,
): void {
  // The emitted messages belong to the whole batch, so the leader cannot leave out those of its acknowledged messages.
  if (emits && open.length < all.length)
    throw new OrdoError("ALREADY_DECIDED", "a message of the batch was moved to the dead letters meanwhile");
  if (acked.ranges >= MAX_ACKED_RANGES && !open.includes(acked.nextMissing(0)))
    throw new OrdoError("LIMIT_EXCEEDED", "too many earlier messages of the queue are unacknowledged");
}

function checkRecord(
  { leadership, context }: LeaderContext,
  { record, options }: EmittedRecord,
  target: Target | OrdoError | undefined,
): CheckedRecord {
  if (target === undefined) throw new Error("a topic of an emitted message has not been looked up");
  if (target instanceof OrdoError) throw target;
  const { topic, maxBodyBytes, refusal } = target;
  if (refusal !== null) throw refusal;
  const { dedupKeys, extensions, indexedKeys: edits } = checkBatch(record, 1, maxBodyBytes);
  if (extensions) throw invalid("an emitted message cannot have the metadata of another protocol");
  if (options === undefined) return { topic, record, placement: undefined, plain: !dedupKeys, edits };
  checkEmitted(topic, maxBodyBytes, record, options);
  const { queueId, brokerName, delay } = options;
  const queue = queueId === undefined ? { brokerName: "" } : resolveQueue(topic, { queueId, brokerName }, "write");
  const dueAtMs = delay && Math.ceil(dueTimeOf(delay, leadership.startOfDelayMs, context.config.delayLevelsMs));
  return { topic, record, placement: { ...queue, dueAtMs }, plain: !dedupKeys && delay === undefined, edits };
}
