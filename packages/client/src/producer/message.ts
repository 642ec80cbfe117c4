import { encodeRecord, OrdoError, quoted } from "@ordomq/protocol";

export interface OutgoingMessage {
  topic: string;
  /** A string is sent as UTF-8. The bytes are copied before `send` returns. */
  body: string | Uint8Array;
  /** Messages with one key go to one queue. On a strict topic they are stored in the order of the `send` calls. */
  orderKey?: string | undefined;
  tag?: string | undefined;
  keys?: readonly string[] | undefined;
  properties?: Readonly<Record<string, string>> | undefined;
}

/** Where a message is stored. */
export interface Receipt {
  messageId: string;
  brokerName: string;
  queueId: number;
  offset: number;
}

const FIELDS = new Set(["topic", "body", "orderKey", "tag", "keys", "properties"]);
const NO_KEYS: readonly string[] = [];
const NO_PROPERTIES = {};

/** Checked by hand, since this runs once a message. A misspelt `orderKey` must not go out as an unordered message. */
export function encodeMessage(message: OutgoingMessage, messageId: string, bornAtMs: number): Buffer {
  for (const field in message) {
    if (FIELDS.has(field)) continue;
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `a message has no field ${quoted(field)}; it has ${[...FIELDS].join(", ")}`,
    );
  }
  const { body, orderKey, tag, keys = NO_KEYS, properties = NO_PROPERTIES } = message;
  if (typeof body !== "string" && !(body instanceof Uint8Array)) throw mustBe("body", "a string or a Uint8Array", body);
  if (orderKey !== undefined && !isText(orderKey)) throw mustBe("orderKey", "a string that is not empty", orderKey);
  if (tag !== undefined && typeof tag !== "string") throw mustBe("tag", "a string", tag);
  if (!Array.isArray(keys) || !keys.every(isText)) throw mustBe("keys", "an array of strings that are not empty", keys);
  if (properties !== NO_PROPERTIES) checkProperties(properties);
  return encodeRecord({ messageId, orderKey, tag, keys, properties, bornAtMs }, body);
}

function checkProperties(properties: unknown): void {
  if (typeof properties !== "object" || properties === null || Symbol.iterator in properties) {
    throw mustBe("properties", "a plain object", properties);
  }
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value !== "string") throw mustBe(`property ${quoted(name)}`, "a string", value);
  }
}

function isText(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function mustBe(field: string, kind: string, value: unknown): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", `a message's ${field} must be ${kind}, not ${quoted(value)}`);
}
