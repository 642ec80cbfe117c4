import type { ConsumerConnection } from "@ordomq/protocol";
import type { StateMachine } from "../../state/state-machine.js";

/** The members of a client-assigned consumer group, once for each topic. Of their queues, only the locked are known. */
export function clientConnections({ clientGroups, subscriptions }: StateMachine, group: string): ConsumerConnection[] {
  return clientGroups.membersOf(group).flatMap(({ clientId, subscriptions: topics, broadcasting }) =>
    topics.map(({ topic, filter }): ConsumerConnection => {
      const queues = subscriptions.queues({ group, topic, instance: "" });
      const queueIds = queues.flatMap(({ client }, queueId) => (client?.lockHolder === clientId ? queueId : []));
      const ordering = queueIds.length > 0 ? "by_queue" : "concurrent";
      const options = { ordering, sharing: broadcasting ? "broadcast" : "balanced", filter } as const;
      return { consumerId: clientId, instance: "", topic, options, queueIds };
    }),
  );
}
