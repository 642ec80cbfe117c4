/**
 * A message's position is its generation and its offset, each with a fixed number of digits, so that positions compare
 * as strings. Applications store positions, so the form must never change.
 */
import { invalid, quoted } from "./errors.js";

const DIGITS = 15;
const POSITION = /^(\d{15})-(\d{15})$/;

/** The position of a message that is in no queue yet. */
export const NO_POSITION = "";

export interface ParsedPosition {
  readonly generation: number;
  readonly offset: number;
}

/** Every message gets a position, and nearly always shares all but its offset's own digits with the one before. */
const last = { generation: -1, digits: 0, prefix: "" };

export function formatPosition(generation: number, offset: number): string {
  const text = String(offset);
  if (generation !== last.generation || text.length !== last.digits) {
    last.generation = generation;
    last.digits = text.length;
    last.prefix = `${String(generation).padStart(DIGITS, "0")}-`.padEnd(2 * DIGITS + 1 - text.length, "0");
  }
  return last.prefix + text;
}

/** Throws `INVALID_ARGUMENT` for anything but a position. `name` is that of the option, for the error message. */
export function parsePosition(name: string, position: unknown): ParsedPosition {
  const match = typeof position === "string" ? POSITION.exec(position) : null;
  if (match === null) throw invalid(`${name} must be the position of a message or a receipt, not ${quoted(position)}`);
  return { generation: Number(match[1]), offset: Number(match[2]) };
}
