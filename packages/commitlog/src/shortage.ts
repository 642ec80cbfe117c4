/**
 * Recognizes the errors that are caused by a lack of disk space or file descriptors. LevelDB gives them no codes, so
 * their texts are matched.
 */
import { StoreError } from "./store-error.js";

function mentions(error: unknown, pattern: RegExp): boolean {
  return error instanceof Error && (pattern.test(error.message) || mentions(error.cause, pattern));
}

export function isOutOfSpace(error: unknown): boolean {
  return mentions(error, /\bE(NOSPC|DQUOT)\b|no space left|quota exceeded/i);
}

export function isOutOfDescriptors(error: unknown): boolean {
  return mentions(error, /\bE[MN]FILE\b|too many open files|no file descriptors available/i);
}

export function isShortage(error: unknown): boolean {
  return isOutOfSpace(error) || isOutOfDescriptors(error);
}

/** Explains a write that found no space even after the ballast was deleted. Other errors are returned unchanged. */
export function explainFullDisk(error: unknown, directory: string): unknown {
  if (!isOutOfSpace(error)) return error;
  const problem = `the disk of the store ${directory} is full, and the store has no reserve left`;
  return new StoreError("STORE_FULL", `${problem}; free some space, but delete nothing in the store`);
}
