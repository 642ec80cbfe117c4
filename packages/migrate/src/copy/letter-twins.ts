/**
 * RocketMQ moves a retry, or an orderly consumer's dead letter, from a delay queue into its topic at any time. It can
 * therefore be read in both places, by one run or by two. This module recognizes the second reading.
 */
import { createHash } from "node:crypto";
import { decodeRecord, isDeadLetterTopic } from "@ordomq/protocol";
import { SYSTEM_TOPIC } from "../source/names.js";

/** A letter beyond this many is not remembered, and so may be stored twice. */
const MAX_REMEMBERED = 100_000;

export class LetterTwins {
  /** By fingerprint, whether the stored copy was read in a delay queue. */
  readonly #stored = new Map<string, boolean>();

  /** The cut's own line keeps a letter in a dead-letter topic from being read in a delay queue afterwards. */
  remember(series: string, record: Buffer): void {
    if (!isDeadLetterTopic(series) && this.#stored.size < MAX_REMEMBERED)
      this.#stored.set(fingerprintOf(series, record), isDelayed(series));
  }

  hasTwin(series: string, record: Buffer): boolean {
    return this.#stored.size > 0 && this.#stored.get(fingerprintOf(series, record)) === !isDelayed(series);
  }
}

function isDelayed(series: string): boolean {
  return series.startsWith(`${SYSTEM_TOPIC.delayed}/`);
}

/** A series ends with the creation id of its letters' topic. */
function fingerprintOf(series: string, record: Buffer): string {
  const { messageId, bornAtMs, body } = decodeRecord(record, 0);
  const hash = createHash("sha256").update(JSON.stringify([series.split("/").at(-1), messageId, bornAtMs]));
  return hash.update(body).digest("base64");
}
