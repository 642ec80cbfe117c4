/**
 * After mqadmin has changed a topic on the brokers, it repeats the change on the name servers. These store nothing, so
 * such a call only waits until the brokers have registered the change, and fails if they do not.
 */
import { ADMIN } from "@ordomq/auth";
import { invalid, quoted } from "@ordomq/protocol";
import { type Command, RemotingError, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import { sleep } from "@ordomq/runtime";
import type { Handler, Service } from "../handler.js";
import type { NameServerContext } from "./context.js";
import { orderTopicConfOf } from "./topic-route.js";

const ORDER_NAMESPACE = "ORDER_TOPIC_CONFIG";
const REGISTRATION_POLL = { attempts: 20, intervalMs: 100 } as const;

export function topicChangeService({ table, clock }: NameServerContext): Service {
  /** Returns undefined unless the request's key is a strict topic. */
  const orderConfOf = (request: Command): string | undefined => {
    if (textField(request, "namespace") !== ORDER_NAMESPACE)
      throw invalid(`a name server stores no values, and answers only for the namespace ${ORDER_NAMESPACE}`);
    const { topic } = table.route(textField(request, "key"), clock.now());
    return topic?.order === "strict" ? orderTopicConfOf(topic) : undefined;
  };
  /** `problemOf` returns null once the table shows the change. */
  const confirming = (problemOf: (request: Command) => string | null): Handler => ({
    permissions: () => [ADMIN],
    serve: async ({ request }): Promise<Reply> => {
      for (let attempts = 0; ; attempts++) {
        const problem = problemOf(request);
        if (problem === null) return {};
        if (attempts >= REGISTRATION_POLL.attempts) throw invalid(problem);
        await sleep(clock, REGISTRATION_POLL.intervalMs);
      }
    },
  });
  return {
    handlers: {
      [REQUEST.getKvConfig]: {
        permissions: () => [],
        serve: ({ request }) => {
          const value = request.fields.get("namespace") === ORDER_NAMESPACE ? orderConfOf(request) : undefined;
          if (value !== undefined) return { fields: { value } };
          throw new RemotingError(RESPONSE.queryNotFound, `only a strict topic has a value, in ${ORDER_NAMESPACE}`);
        },
      },
      [REQUEST.putKvConfig]: confirming((request) => {
        const conf = orderConfOf(request);
        const shards = conf?.split(";") ?? [];
        if (
          textField(request, "value")
            .split(";")
            .every((shard) => shards.includes(shard))
        )
          return null;
        const state = conf === undefined ? "is not a strict topic" : `has the queues ${conf}`;
        return `${quoted(textField(request, "key"))} ${state}; change that with updateTopic`;
      }),
      [REQUEST.deleteKvConfig]: confirming((request) =>
        orderConfOf(request) === undefined
          ? null
          : `${quoted(textField(request, "key"))} is a strict topic; change that with updateTopic`,
      ),
      [REQUEST.deleteTopicInNameServer]: confirming((request) => {
        const [topic, cluster] = [textField(request, "topic"), textField(request, "clusterName", "")];
        const { groups } = table.route(topic, clock.now());
        const host = groups.find(({ clusterName }) => cluster === "" || clusterName === cluster);
        return host === undefined ? null : `${host.brokerName} still has the topic ${quoted(topic)}; delete it there`;
      }),
    },
  };
}
