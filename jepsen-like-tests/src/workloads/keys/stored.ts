/** Reads what a key workload's topics hold, queue by queue. */
import type { Admin } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { queueOf } from "../../history/numbering.js";
import { valueOf } from "../bodies.js";

export type Stored = Omit<EventOf<"stored">, "type" | "t">;

export async function readStored(admin: Admin, topics: readonly string[]): Promise<Stored[]> {
  const stored: Stored[] = [];
  for (const topic of topics) {
    for (const { brokerName, queueId, maxOffset } of await admin.topicStatus({ topic })) {
      for (let next = 0; next < maxOffset;) {
        const messages = await admin.readMessages({ topic, brokerName, queueId, offset: next, max: 1000 });
        next = (messages.at(-1)?.offset ?? maxOffset) + 1;
        for (const message of messages) {
          const { orderKey: key = "", offset, position } = message;
          stored.push({ topic, key, queue: queueOf(message), offset, value: valueOf(message), position });
        }
      }
    }
  }
  return stored;
}
