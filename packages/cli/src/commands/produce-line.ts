/** This module turns one input line of `ordo produce` into a message, and explains why a line is invalid. */
import { isUtf8 } from "node:buffer";
import type { OutgoingMessage } from "@ordomq/client";
import { messageOf } from "@ordomq/protocol";

/** Every run uses the same order key, so that files sent one after another are consumed in that order. */
const DEFAULT_ORDER_KEY = "ordo-produce";
/**
 * A line with one of these fields gets no default order key. It will not be delivered in file order anyway, and a
 * strict topic rejects these fields together with an order key.
 */
const UNORDERED_FIELDS = ["queueId", "delayMs", "delayLevel", "deliverAt"];
const EXAMPLE = '{"orderKey":"order-17","body":"paid"}';

export interface LineOptions {
  readonly topic: string;
  readonly jsonl?: boolean;
  /** False means that the messages get no order key. */
  readonly key?: string | false;
  readonly tag?: string;
}

/** Returns null for a blank line of JSON Lines input. */
export function toMessage(line: Buffer, { topic, jsonl, key, tag }: LineOptions): OutgoingMessage | null {
  const keyOr = (fallback: string | undefined): string | undefined => (key === false ? undefined : (key ?? fallback));
  if (!jsonl) return { topic, orderKey: keyOr(DEFAULT_ORDER_KEY), tag, body: line };
  if (!isUtf8(line)) throw new Error("it is not UTF-8; save the file as UTF-8");
  // `trim` also drops a byte order mark, which appears in the middle of the input when `cat` has joined files.
  const text = line.toString().trim();
  if (text === "") return null;
  // Database exports write null for a missing column, so null counts as absent. In `expectedPosition` it is a condition.
  const fields = Object.fromEntries(
    Object.entries(objectOf(text)).filter(([name, value]) => value !== null || name === "expectedPosition"),
  );
  const { body } = fields;
  if (body === undefined)
    throw new Error(`it has no "body"; a line is like ${EXAMPLE}. To send it as it is, leave out --jsonl`);
  if (typeof body !== "string")
    throw new Error(`its "body" must be a string; to make it one, use jq -c '.body |= tojson'`);
  const unordered = UNORDERED_FIELDS.some((name) => name in fields && !(name === "delayLevel" && fields[name] === 0));
  // The SDK checks every other field.
  return { topic, orderKey: keyOr(unordered ? undefined : DEFAULT_ORDER_KEY), tag, ...fields, body };
}

function objectOf(text: string): object {
  if (text.startsWith("["))
    throw new Error(
      "it starts a JSON array, and --jsonl takes one object on each line; convert the file with jq -c '.[]'",
    );
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (cause) {
    throw new Error(`it is not JSON (${diagnoseJson(text) ?? messageOf(cause)})`, { cause });
  }
  if (typeof value === "object" && value !== null) return value;
  throw new Error(`it must be an object, like ${EXAMPLE}`);
}

/** Names the common mistake that keeps a line from being JSON, if there is one. The contents of strings are ignored. */
function diagnoseJson(text: string): string | null {
  const skeleton = text.replaceAll(/"(?:[^"\\]|\\.)*"/gs, '""');
  if (/^(#|\/\/)/.test(skeleton)) return "JSON has no comments";
  if (skeleton.startsWith("```")) return "it is a Markdown fence; remove it";
  if (/[\u2018\u2019\u201c\u201d]/.test(skeleton)) return "it has typographic quotes; use plain ones";
  if (/(?! )\p{Zs}/u.test(skeleton)) return "it has a no-break or other special space; use plain ones";
  if (/^\{\s*'/.test(skeleton)) return "its strings need double quotes";
  if (/\}\s*,?\s*\{/.test(skeleton)) return "it has several objects; put each on its own line, as jq -c . does";
  if (/\}\s*,$/.test(skeleton)) return "it ends in a comma; lines need none between them";
  if (/^\{[^}]*$/.test(skeleton) && /[{[,]$/.test(skeleton))
    return "its object goes on below; put each on one line, as jq -c . does";
  return null;
}
