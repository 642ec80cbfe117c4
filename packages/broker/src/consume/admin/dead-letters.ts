/**
 * Lets an administrator move a message to a consumer group's dead letters, and redrive or discard dead letters.
 */
import {
  checkName,
  type DeadLetterReply,
  type DeadLetterRequest,
  deadLetterTopic,
  decodeRecord,
  type DiscardLettersReply,
  keyHashOf,
  OrdoError,
  type RedrivenLetter,
  type RedriveReply,
  type RedriveRequest,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import { unsettledLetters } from "../../state/holds.js";
import { attemptsOf, reasonOf } from "../../state/message-state.js";
import { errorOf } from "../../state/result.js";
import { LETTERS_FORMAT } from "../../state/settled-letters.js";
import { notSubscribed } from "../../state/subscriptions.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { type MessageReader, nullIfDeleted } from "../../storage/message-reader.js";
import { originIn, readMessage } from "../dispatch/read-message.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

const PAGE_LIMIT = { bytes: 4 * 1024 * 1024, messages: 128 } as const;

type Selection = Omit<RedriveRequest, "header">;

interface Letter extends MessageSlice {
  /** The index of the log entry that made the dead letter. */
  readonly entryIndex: number;
}

/** The selected letters among the next few, and the range that is left for the next call. */
interface Page {
  readonly letters: readonly Letter[];
  readonly nextOffset: number;
  readonly toOffset: number;
}

export async function moveToDeadLetters(
  { leadership, reader }: LeaderContext,
  coordinator: GroupCoordinator,
  request: Omit<DeadLetterRequest, "header">,
): Promise<DeadLetterReply> {
  const { group, topic, instance, queueId, offset, requestId } = request;
  checkName("request id", requestId);
  const queue = reader.queue(topic, queueId);
  const consumeState = leadership.state.subscriptions.queues(request)[queueId];
  if (consumeState === undefined) throw errorOf(notSubscribed(request));
  if (offset >= reader.endOf(queue))
    throw new OrdoError("MESSAGE_NOT_FOUND", `queue ${queueId} of ${topic} has no offset ${offset}`);
  const slice = await readMessage(reader, request, request);
  // An archive can take seconds to read, and a new topic of this name has another message at the offset.
  if (leadership.state.topics.get(topic, queue.topicId) === undefined)
    throw new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} was deleted while the message was being read`);
  const state = consumeState.pending.get(offset);
  const reason = reasonOf(state) || "moved by an administrator";
  const origin = { topic, instance, queueId, attempts: attemptsOf(state), reason, ...originIn(slice) };
  const result = await leadership.commitThen(
    { $case: "deadLetter", value: { group, origin, consumerId: "", epoch: 0, requestId } },
    (applied) => {
      // If the request is a repeat, the message may have been redriven meanwhile, and then must not be withdrawn.
      if (applied.kind === "done" && !consumeState.needsDelivery(offset))
        coordinator.find(request)?.ownerOf(queueId)?.onWithdrawn(queueId, offset);
      return applied;
    },
    slice.records,
  );
  if (result.kind === "refused") throw errorOf(result);
  return {};
}

export async function redrive(
  { leadership, reader }: LeaderContext,
  coordinator: GroupCoordinator,
  request: Selection,
): Promise<RedriveReply> {
  const { group } = request;
  checkName("group", group);
  const { topics, groups } = leadership.state;
  const { id: deadLetterTopicId, queueEnds: [end = 0] = [] } = topics.get(deadLetterTopic(group)) ?? {};
  const candidates = new RangeSet([0, end]);
  candidates.deleteAll(groups.get(group)?.redriven.bounds ?? []);
  const { letters: wanted, ...range } = await readPage(reader, request, candidates);
  const letters: RedrivenLetter[] = [];
  for (const { firstOffset: offset, origin, records, entryIndex } of wanted) {
    // A topic that is younger than the letter was deleted and created again, and has other messages at those offsets.
    const topicId = topics.get(origin?.topic ?? "")?.id ?? Infinity;
    if (topicId > entryIndex) continue;
    const ids = leadership.state.format >= LETTERS_FORMAT ? { topicId, deadLetterTopicId } : {};
    letters.push({ offset, origin, keyHash: keyHashOf(records, 0), ...ids });
  }
  const reply = { redriven: 0, left: wanted.length, ...range };
  if (letters.length === 0) return reply;
  return leadership.commitThen({ $case: "redrive", value: { group, letters } }, (result) => {
    const redriven = result.kind === "redriven" ? result.letters : [];
    for (const origin of redriven.flatMap((letter) => letter.origin ?? [])) {
      coordinator
        .find({ group, ...origin })
        ?.ownerOf(origin.queueId)
        ?.onRedriven(origin.queueId, origin.offset);
    }
    return { ...reply, redriven: redriven.length, left: wanted.length - redriven.length };
  });
}

/** Discarding only lifts the hold on a letter, which can still be read and redriven until it expires. */
export async function discard(
  { leadership, reader }: LeaderContext,
  logFormat: LogFormatGate,
  request: Selection,
): Promise<DiscardLettersReply> {
  checkName("group", request.group);
  const topic = deadLetterTopic(request.group);
  const hosted = leadership.state.topics.get(topic);
  if (hosted === undefined) return { discarded: 0, nextOffset: 0, toOffset: 0 };
  await logFormat.require("discardDeadLetters");
  const { letters, ...range } = await readPage(reader, request, unsettledLetters(leadership.state, hosted));
  if (letters.length === 0) return { discarded: 0, ...range };
  const ranges = new RangeSet(letters.flatMap(({ firstOffset }) => [firstOffset, firstOffset + 1])).take();
  const value = { topic, topicId: hosted.id, ranges };
  const result = await leadership.commitThen({ $case: "discardDeadLetters", value }, (applied) => applied);
  if (result.kind === "refused") throw errorOf(result);
  return { discarded: result.kind === "discarded" ? result.count : 0, ...range };
}

/** Reads on from the first of the `candidates` in the selection's range. It uses up `candidates`. */
async function readPage(reader: MessageReader, selection: Selection, candidates: RangeSet): Promise<Page> {
  const { group, topic, messageId, fromOffset } = selection;
  const { queueStarts: [start = 0] = [], queueEnds: [end = 0] = [] } =
    reader.state.topics.get(deadLetterTopic(group)) ?? {};
  const toOffset = Math.min(end, selection.toOffset ?? end);
  candidates.delete(0, Math.max(start, fromOffset));
  candidates.delete(toOffset, Infinity);
  if (candidates.empty) return { letters: [], nextOffset: toOffset, toOffset };
  const { first } = candidates;
  const read = await reader
    .readLocated(reader.queue(deadLetterTopic(group), 0), first, PAGE_LIMIT)
    .catch(nullIfDeleted);
  // If the letter has just expired, the next call begins at the topic's new start.
  if (read === null) return { letters: [], nextOffset: first + 1, toOffset };
  const letters = read.slices
    .map((slice, i) => ({ ...slice, entryIndex: read.batches[i]?.entryIndex ?? 0 }))
    .filter(({ firstOffset, origin }) => candidates.has(firstOffset) && (topic === "" || topic === origin?.topic))
    .filter(({ records }) => messageId === "" || messageId === decodeRecord(records, 0).messageId);
  return { letters, nextOffset: Math.min(toOffset, first + read.slices.length), toOffset };
}
