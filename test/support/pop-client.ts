/**
 * Makes the POP calls of a front end directly, so that a test can receive and acknowledge single messages in virtual
 * time.
 */
import { asBuffer, BrokerDefinition, decodeRecord, OperatorDefinition } from "@ordomq/protocol";
import { openCluster } from "@ordomq/routing";

export const ACK = { $case: "acknowledge", value: true };
export const RELEASE = { $case: "release", value: true };
export const postpone = (value) => ({ $case: "postponeMs", value });
export const renew = (value) => ({ $case: "renewMs", value });

/** Opens the routing layer in a process of its own, as a front end that forwards would. */
export async function openRouting(cluster, name) {
  const { environment } = cluster.spawn(name);
  const link = openCluster(environment, cluster.nameServerAddresses);
  await cluster.run(link.directory.refresh());
  return link;
}

/**
 * Calls the leader of "shop" for the consumer group "billing" and the topic "orders". The promises resolve only while
 * the cluster runs. The RPC methods are `Borrow` (receive), `Settle` (update) and `Bury` (dead-letter).
 */
export async function popClientAt(cluster, name) {
  const { directory, clock } = await openRouting(cluster, name);
  const shop = directory.group("shop");
  const subject = { header: shop.header, group: "billing", topic: "orders" };
  const call = (method, fields) =>
    shop.call(BrokerDefinition.methods[method], { ...subject, ...fields }, clock.now() + 60_000);
  const placeOf = ({ queueId, offset }) => (offset === undefined ? undefined : { queueId, offset });
  return {
    call,
    /** Deletes the topic in one step, unlike `admin.deleteTopic`. */
    removeTopic: () =>
      shop.call(OperatorDefinition.methods.removeTopic, { ...subject, revision: 1 }, clock.now() + 60_000),
    async receive(receiptId, fields = {}) {
      const usual = { invisibleMs: 60_000, renewable: false, maxMessages: 32, waitMs: 500 };
      const { messages } = await call("borrow", { ...usual, receiptId, ...fields });
      return messages.map(({ queueId, delivery: { firstOffset: offset, attempt, records } }) => {
        const { orderKey } = decodeRecord(asBuffer(records), 0);
        return { receiptId, queueId, offset, attempt, orderKey };
      });
    },
    /** Acks, postpones, renews or releases a message, or without an offset every message of the receipt. */
    async update(message, action, fields = {}) {
      const updates = [{ receiptId: message.receiptId, message: placeOf(message), action, reason: "" }];
      return (await call("settle", { updates, ...fields })).accepted[0];
    },
    deadLetter: (message, fields = {}) =>
      call("bury", { receiptId: message.receiptId, message: placeOf(message), attempts: 0, ...fields }),
  };
}
