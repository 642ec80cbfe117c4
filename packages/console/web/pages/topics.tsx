/** The topics page lists every topic except the dead-letter topics. */
import type { VNode } from "preact";
import { useView } from "../api.js";
import { TopicLink } from "../components/links.js";
import { ListPage } from "../components/list-page.js";
import { count, size } from "../format.js";
import { CreateTopic } from "./topic-actions.js";
import { retentionOf, TopicState, writeQueuesOf } from "./topic.js";

export function TopicsPage(): VNode {
  return (
    <ListPage
      title="Topics"
      useRows={(query) => useView("topics", query)}
      keyOf={({ topic }) => topic}
      empty="There are no topics yet."
      noMatch="No topic has that in its name."
      columns={[
        ["Topic", ({ topic }) => <TopicLink topic={topic} />],
        ["Order", ({ order }) => order],
        ["State", (row) => <TopicState of={row} />],
        ["Broker groups", ({ shards }) => shards.map(({ brokerName }) => brokerName).join(", ")],
        ["Retention", retentionOf],
        ["Queues", (row) => count(writeQueuesOf(row)), "number"],
        ["Messages", ({ messages }) => count(messages), "number"],
        ["Size", (row) => size(row.bytes, row.bytesAreExact), "number"],
        ["Per second", ({ rate }) => count(rate), "number"],
        ["Consumer groups", ({ consumerGroups }) => count(consumerGroups.length), "number"],
      ]}
    >
      <CreateTopic />
    </ListPage>
  );
}
