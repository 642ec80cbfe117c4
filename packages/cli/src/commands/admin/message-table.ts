/** This module formats messages and send receipts as the output of admin commands. */
import type { FoundMessage, Place, Receipt } from "@ordomq/client";
import { LIMITS } from "@ordomq/protocol";
import { messageToJson } from "../message-json.js";
import { type CommandOutput, formatTime, table } from "./output.js";

const SHOWN_BODY_BYTES = 1024;

export interface BodyOptions {
  /** `charsetName` and `bodyFormat` both give the character set for bodies in the table. JSON output ignores them. */
  readonly charsetName?: string;
  readonly bodyFormat?: string;
  readonly printBody?: boolean;
}

export function showMessages(
  messages: readonly FoundMessage[],
  { charsetName, bodyFormat, printBody = true }: BodyOptions,
  view: "detail" | "list" = "detail",
): CommandOutput & { readonly result: readonly object[] } {
  const decoder = new TextDecoder(charsetName ?? bodyFormat, { ignoreBOM: true });
  const shownBody = ({ body }: FoundMessage): string =>
    decoder.decode(body.subarray(0, SHOWN_BODY_BYTES)) +
    (body.length > SHOWN_BODY_BYTES ? `... (${body.length} bytes; --json has all)` : "");
  const text = table(messages, {
    "MESSAGE ID": (message) => message.messageId,
    BROKER: (message) => message.brokerName,
    QUEUE: (message) => message.queueId,
    OFFSET: (message) => (message.state === "stored" ? message.offset : message.state),
    STORED: (message) => formatTime(message.storedAtMs),
    TAG: (message) => message.tag,
    "ORDER KEY": (message) => message.orderKey,
    KEYS: (message) => message.keys.join(" "),
    ...(view === "detail" ? { POSITION: (message: FoundMessage): string => message.position } : {}),
    ...(printBody ? { BODY: shownBody } : {}),
  });
  return {
    result: messages.map(printBody ? messageToJson : (message): object => ({ ...message, body: undefined })),
    text,
  };
}

/** `next` is the cursor of the following page, if there is one. */
export function showPage(
  messages: readonly FoundMessage[],
  next: string | undefined,
  options: BodyOptions,
): CommandOutput {
  const notes = next === undefined ? [] : [`There are more. To get them, repeat the command with --cursor ${next}`];
  return { ...showMessages(messages, options, "list"), notes };
}

export function showReceipts(result: readonly Receipt[]): CommandOutput & { readonly result: readonly Receipt[] } {
  const text = table(result, {
    "MESSAGE ID": (row) => row.messageId,
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    OFFSET: (row) => row.offset,
  });
  return { result, text };
}

export function msOf(place: Place): number {
  if (place === "first") return 0;
  return place === "last" ? LIMITS.timeMs : Number(place);
}
