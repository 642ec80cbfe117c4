import { asBuffer, BrokerDefinition, decodeRecord, OperatorDefinition } from "@ordomq/protocol";
import { openCluster } from "@ordomq/routing";

export const ACK = { $case: "acknowledge", value: true };
export const GIVE_BACK = { $case: "release", value: true };
export const postpone = (value) => ({ $case: "postponeMs", value });
export const renew = (value) => ({ $case: "renewMs", value });

/** What a gateway has of a client, in a process of its own. */
export async function openRouting(cluster, name) {
  const { environment } = cluster.spawn(name);
  const link = openCluster(environment, cluster.nameServerAddresses);
  await cluster.run(link.directory.refresh());
  return link;
}

/** Calls the leader of "shop" for the group "billing" and the topic "orders". Its promises need the cluster to run. */
export async function popClientAt(cluster, name) {
  const { directory, clock } = await openRouting(cluster, name);
  const shop = directory.group("shop");
  const subject = { header: shop.header, group: "billing", topic: "orders" };
  const call = (method, fields) =>
    shop.call(BrokerDefinition.methods[method], { ...subject, ...fields }, clock.now() + 60_000);
  const placeOf = ({ queueId, offset }) => (offset === undefined ? undefined : { queueId, offset });
  return {
    call,
    /** In one step, unlike `admin.deleteTopic`. */
    removeTopic: () =>
      shop.call(OperatorDefinition.methods.removeTopic, { ...subject, revision: 1 }, clock.now() + 60_000),
    async borrow(receiptId, fields = {}) {
      const usual = { invisibleMs: 60_000, renewable: false, maxMessages: 32, waitMs: 500 };
      const { messages } = await call("borrow", { ...usual, receiptId, ...fields });
      return messages.map(({ queueId, delivery: { firstOffset: offset, attempt, records } }) => {
        const { orderKey } = decodeRecord(asBuffer(records), 0);
        return { receiptId, queueId, offset, attempt, orderKey };
      });
    },
    /** With a loan id and no offset, it settles the whole loan. */
    async settle(message, action, fields = {}) {
      const updates = [{ receiptId: message.receiptId, message: placeOf(message), action, reason: "" }];
      return (await call("settle", { updates, ...fields })).accepted[0];
    },
    bury: (message, fields = {}) =>
      call("bury", { receiptId: message.receiptId, message: placeOf(message), attempts: 0, ...fields }),
  };
}
