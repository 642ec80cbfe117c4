/** A body names its message's value, key and length over and over, so that any change to the message shows. */
import type { Message } from "@ordomq/client";

export function bodyOf(value: number, key: string | undefined, bytes: number): Buffer {
  return Buffer.alloc(bytes, `${value}:${key ?? ""}:${bytes};`);
}

/** Null unless the message is as `bodyOf` made it. */
export function valueOf({ body, orderKey }: Pick<Message, "body" | "orderKey">): number | null {
  const value = Number.parseInt(body.toString("latin1", 0, 15), 10);
  return value >= 0 && body.equals(bodyOf(value, orderKey, body.length)) ? value : null;
}
