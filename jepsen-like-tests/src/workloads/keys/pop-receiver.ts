/** Implements a POP receiver, which consumes as the gateway does for RocketMQ 5's clients. */
import { asBuffer, BrokerDefinition, decodeRecord, formatPosition, type InFlightUpdate } from "@ordomq/protocol";
import { sleep } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { RETRY_DELAY_MS } from "../features/features.js";
import type { Audiences } from "./audiences.js";
import type { KeyContext } from "./key-workload.js";

const { borrow, settle } = BrokerDefinition.methods;
const RECEIVE = { invisibleMs: 1000, renewable: false, onePerKey: true, maxMessages: 8, waitMs: 500 } as const;

/** Receives from one broker group until the workload's clients are closed, whether or not that group hosts the topic. */
export async function receiveByPop(
  { env, leaders }: KeyContext,
  audiences: Audiences,
  subscription: { readonly group: string; readonly topic: string },
  brokerName: string,
): Promise<void> {
  while (!env.closed) {
    const receiptId = env.environment.random.id();
    const request = { ...subscription, ...RECEIVE, receiptId, filter: undefined };
    const reply = await leaders.call(brokerName, borrow, (header) => ({ header, ...request }));
    const updates: InFlightUpdate[] = [];
    for (const { queueId, delivery } of reply?.messages ?? []) {
      if (delivery === undefined) continue;
      const { firstOffset: offset, generation, attempt: epoch, records } = delivery;
      const { body, orderKey } = decodeRecord(asBuffer(records), 0);
      const value = valueOf({ orderKey, body: Buffer.from(body) });
      const position = formatPosition(generation, offset);
      const succeeds = audiences.consume(subscription.group, { value, position, epoch });
      const action: InFlightUpdate["action"] = succeeds
        ? { $case: "acknowledge", value: true }
        : { $case: "postponeMs", value: RETRY_DELAY_MS };
      // Half of the failures are invisible times that run out.
      if (succeeds || offset % 2 === 0) updates.push({ receiptId, message: { queueId, offset }, action, reason: "" });
    }
    if (updates.length === 0) await sleep(env.environment.clock, RETRY_DELAY_MS);
    else await leaders.call(brokerName, settle, (header) => ({ header, ...subscription, updates, backoff: false }));
  }
}
