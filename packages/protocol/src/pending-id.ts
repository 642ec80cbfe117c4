/**
 * A topic has one scheduled message under an id, but RocketMQ's classic clients may send many under the same one. Until
 * such a message is released, its record therefore has a pending id: its own id, a tilde and a random number. The
 * record's extensions have its own id too, which tells it from a record whose sender chose an id of this form.
 */
import { LIMITS } from "./limits.js";
import { FIELD, fieldOf, withShorterId } from "./record.js";

const DIGITS = 7;
const PENDING_ID = new RegExp(`~([0-9a-z]{${DIGITS}})$`);

/** The numbers of pending ids are below this. */
export const PENDING_NUMBERS: number = 36 ** DIGITS;

/** What all the pending ids of a message begin with. */
export function pendingPrefixOf(messageId: string): string {
  return `${messageId.slice(0, LIMITS.messageIdBytes - 1 - DIGITS)}~`;
}

export function pendingIdOf(messageId: string, number: number): string {
  return pendingPrefixOf(messageId) + number.toString(36).padStart(DIGITS, "0");
}

/** Returns null unless the record has a pending id. */
export function pendingNumberOf(record: Buffer): number | null {
  if (fieldOf(record, 0, FIELD.extensions)?.includes('"messageId":') !== true) return null;
  const [, digits] = PENDING_ID.exec(fieldOf(record, 0, FIELD.messageId)?.toString("latin1") ?? "") ?? [];
  return digits === undefined ? null : Number.parseInt(digits, 36);
}

/** A scheduled message's record, as it enters its queue. */
export function releasedRecordOf(record: Buffer): Buffer {
  return pendingNumberOf(record) === null ? record : withShorterId(record, 1 + DIGITS);
}
