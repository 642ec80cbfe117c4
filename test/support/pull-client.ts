/** Makes the calls of a client-assigned consumer directly, as a front end would for one connection of its client. */
import { asBuffer, BrokerDefinition, decodeRecord, splitRecords } from "@ordomq/protocol";
import { openRouting } from "./pop-client.js";

export const RETRY = { topic: "" };

const messagesOf = ({ firstOffset, records, attempt }, more = {}) =>
  splitRecords(asBuffer(records)).map((record, i) => ({
    ...decodeRecord(record, 0),
    offset: firstOffset + i,
    attempt,
    ...more,
  }));

/**
 * Returns a function that makes clients of the broker group "shop". Unless `subject` says otherwise, they use queue 0 of
 * "orders" in the consumer group "billing". Their calls run the cluster, apart from `start`.
 */
export async function pullClientsAt(cluster, brokerName = "shop") {
  const { directory, clock } = await openRouting(cluster, `frontend-of-${brokerName}`);
  const host = directory.group(brokerName);
  return (clientId, subject = {}) => {
    const { group = "billing", topic = "orders", connectionId = `${clientId}-1` } = subject;
    const usual = {
      Heartbeat: { connectionId },
      LockQueues: { connectionId },
      UnlockQueues: { connectionId },
      Pull: { maxMessages: 32, maxBytes: 0, waitMs: 0, filterVersion: 0 },
      SendBack: { earlierFailures: 0, delayLevel: 0, deadLetter: false },
      ImportProgress: { offsets: [], retries: [], replacesRetries: false },
    };
    const start = (name, fields = {}) => {
      const method = BrokerDefinition.methods[name];
      const request = { header: host.header, group, topic, queueId: 0, clientId, client: { clientId, connectionId } };
      return host.call(method, { ...request, ...usual[method.name], ...fields }, clock.now() + 60_000);
    };
    const call = (name, fields = {}) => cluster.run(start(name, fields));
    const queuesOf = (queueIds) => queueIds.map((queueId) => ({ topic, queueId }));
    return {
      start,
      call,
      heartbeat({ tags = "", sql = "", version = 1, ...fields } = {}) {
        const subscriptions = [{ topic, filter: { tags, sql }, version }];
        const about = { language: "JAVA", version: 409, address: "10.0.0.1:1" };
        const member = { clientId, subscriptions, broadcasting: false, push: true, start: "from_first", ...about };
        return call("heartbeat", { member: { ...member, ...fields } });
      },
      leave: () => call("leave"),
      members: async () => (await call("getMembers")).members.map((member) => member.clientId),
      offset: async (fields = {}) => (await call("getOffset", fields)).offset,
      /** Resolves with whether the commit counted. */
      commit: async (offset, fields = {}) => !(await call("commitOffset", { offset, ...fields })).ignored,
      async pull(offset, fields = {}) {
        const { deliveries, retries, ...reply } = await call("pull", { offset, ...fields });
        const retried = retries.flatMap(({ delivery, retryOffset }) => messagesOf(delivery, { retryOffset }));
        return { ...reply, messages: [...deliveries.flatMap((each) => messagesOf(each)), ...retried] };
      },
      sendBack: (offset, fields = {}) => call("sendBack", { offset, ...fields }),
      lock: async (...queueIds) =>
        (await call("lockQueues", { queues: queuesOf(queueIds) })).locked.map(({ queueId }) => queueId),
      unlock: (...queueIds) => call("unlockQueues", { queues: queuesOf(queueIds) }),
    };
  };
}
