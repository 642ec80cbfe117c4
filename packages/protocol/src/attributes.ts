/** This module reads the attributes that mqadmin and `ordo admin` give a topic or a consumer group. */
import { invalid } from "./errors.js";

/**
 * Returns the attributes that a list like `+a=b,-c` sets. A deletion is skipped, because it restores the default and
 * OrdoMQ stores no other value.
 */
export function attributesOf(text: string): Map<string, string> {
  const attributes = new Map<string, string>();
  for (const item of text.split(",").flatMap((each) => each.trim() || [])) {
    if (/^-[^=]+$/.test(item)) continue;
    const [, name, value = ""] = /^\+?([\w.]{1,128})\s*=\s*(.+)$/.exec(item) ?? [];
    if (name === undefined)
      throw invalid("The attributes must be like +message.type=FIFO, with commas between several.");
    if (attributes.has(name)) throw invalid(`The attributes set ${name} twice.`);
    attributes.set(name, value.toUpperCase());
  }
  return attributes;
}

/** For each attribute, the table has the supported values and the reason why others are not supported. */
const TOPIC_ATTRIBUTES = new Map([
  [
    "message.type",
    {
      values: ["FIFO", "NORMAL", "DELAY", "TRANSACTION", "MIXED", "UNSPECIFIED"],
      reason: "There are no topics of other types, such as LITE or PRIORITY.",
    },
  ],
  ["queue.type", { values: ["SIMPLECQ", "BATCHCQ"], reason: "Every queue takes both single messages and batches." }],
  [
    "cleanup.policy",
    { values: ["DELETE"], reason: "No topic is compacted: a key's last message expires like any other." },
  ],
  [
    "reserve.time",
    { values: ["-1"], reason: "To keep a topic for another time than fileReservedTime, use --retention." },
  ],
]);

/** The `message.type` that a list of attributes gives a topic. Throws if the list asks for anything unsupported. */
export function messageTypeOf(text: string): string | undefined {
  const attributes = attributesOf(text);
  for (const [name, value] of attributes) {
    const known = TOPIC_ATTRIBUTES.get(name);
    if (known === undefined)
      throw invalid(`A topic has no attribute ${name}; it has ${[...TOPIC_ATTRIBUTES.keys()].join(", ")}.`);
    if (!known.values.includes(value)) throw invalid(`${name} must be ${known.values.join(" or ")}. ${known.reason}`);
  }
  return attributes.get("message.type");
}
