/** Encodes and verifies message bodies. A body repeats its value, key and length, so that any change to it shows. */
import type { Message } from "@ordomq/client";

export function bodyOf(value: number, key: string | undefined, bytes: number): Buffer {
  return Buffer.alloc(bytes, `${value}:${key ?? ""}:${bytes};`);
}

/** Returns the message's value, or null if the body is not as `bodyOf` made it. */
export function valueOf({ body, orderKey }: Pick<Message, "body"> & Partial<Pick<Message, "orderKey">>): number | null {
  const value = Number.parseInt(body.toString("latin1", 0, 15), 10);
  return value >= 0 && body.equals(bodyOf(value, orderKey, body.length)) ? value : null;
}
