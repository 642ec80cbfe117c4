/** A message's properties travel as one text: a name, the byte 1, a value, the byte 2, and so on. */

const AFTER_NAME = "\u0001";
const AFTER_VALUE = "\u0002";

/** Leaves out a property that the format cannot hold, since it would otherwise be read as others. */
export function encodeProperties(properties: Iterable<readonly [string, string]>): string {
  let text = "";
  for (const [name, value] of properties) {
    if (name.includes(AFTER_NAME) || name.includes(AFTER_VALUE) || value.includes(AFTER_VALUE)) continue;
    text += name + AFTER_NAME + value + AFTER_VALUE;
  }
  return text;
}

/** The last separator may be missing. As in RocketMQ, an item without a name is skipped. */
export function decodeProperties(text: string): Map<string, string> {
  const properties = new Map<string, string>();
  for (const item of text.split(AFTER_VALUE)) {
    const nameEnd = item.indexOf(AFTER_NAME);
    if (nameEnd > 0) properties.set(item.slice(0, nameEnd), item.slice(nameEnd + 1));
  }
  return properties;
}
