/**
 * Lets an administrator move a message to a consumer group's dead letters, and redrive dead letters to their queues.
 */
import {
  checkName,
  type DeadLetterReply,
  type DeadLetterRequest,
  deadLetterTopic,
  decodeRecord,
  keyHashOf,
  OrdoError,
  type RedrivenLetter,
  type RedriveReply,
  type RedriveRequest,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { attemptsOf, reasonOf } from "../../state/message-state.js";
import { errorOf } from "../../state/result.js";
import { notSubscribed } from "../../state/subscriptions.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { type MessageReader, nullIfDeleted } from "../../storage/message-reader.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

const REDRIVE_LIMIT = { bytes: 4 * 1024 * 1024, messages: 128 } as const;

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
  const { records } = await reader.message(queue, offset);
  const state = consumeState.pending.get(offset);
  const reason = reasonOf(state) || "moved by an administrator";
  const origin = { topic, instance, queueId, offset, attempts: attemptsOf(state), reason };
  const result = await leadership.commitThen(
    { $case: "deadLetter", value: { group, origin, consumerId: "", epoch: 0, requestId } },
    (applied) => {
      // If the request is a repeat, the message may have been redriven meanwhile, and then must not be withdrawn.
      if (applied.kind === "done" && !consumeState.needsDelivery(offset))
        coordinator.find(request)?.ownerOf(queueId)?.onWithdrawn(queueId, offset);
      return applied;
    },
    records,
  );
  if (result.kind === "refused") throw errorOf(result);
  return {};
}

export async function redrive(
  { leadership, reader }: LeaderContext,
  coordinator: GroupCoordinator,
  request: Omit<RedriveRequest, "header">,
): Promise<RedriveReply> {
  const { group, topic, messageId, fromOffset } = request;
  checkName("group", group);
  const end = reader.endOf({ topic: deadLetterTopic(group), queueId: 0 });
  const toOffset = Math.min(end, request.toOffset ?? end);
  const alreadyRedriven = leadership.state.groups.get(group)?.redriven;
  const from = Math.max(fromOffset, leadership.state.topics.get(deadLetterTopic(group))?.queueStarts[0] ?? 0);
  const first = alreadyRedriven?.nextMissing(from) ?? from;
  if (first >= toOffset) return { redriven: 0, left: 0, nextOffset: toOffset, toOffset };
  const read = await reader.read(reader.queue(deadLetterTopic(group), 0), first, REDRIVE_LIMIT);
  const slices = read.filter(({ firstOffset }) => firstOffset < toOffset);
  const wanted = slices
    .filter(
      ({ firstOffset, origin }) =>
        alreadyRedriven?.has(firstOffset) !== true && (topic === "" || topic === origin?.topic),
    )
    .filter(({ records }) => messageId === "" || messageId === decodeRecord(records, 0).messageId);
  const letters: RedrivenLetter[] = [];
  for (const letter of wanted) {
    const { firstOffset: offset, origin, records } = letter;
    if (await hasOriginal(reader, letter).catch(nullIfDeleted))
      letters.push({ offset, origin, keyHash: keyHashOf(records, 0) });
  }
  const reply = { redriven: 0, left: wanted.length, nextOffset: first + slices.length, toOffset };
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

/**
 * Whether the dead letter's original is still in its queue. The records are compared, because a topic that was deleted
 * and created again has other messages at the same offsets.
 */
async function hasOriginal(reader: MessageReader, { origin, records }: MessageSlice): Promise<boolean> {
  if (origin === undefined || origin.offset >= reader.endOf(origin)) return false;
  return (await reader.message(reader.queue(origin.topic, origin.queueId), origin.offset)).records.equals(records);
}
