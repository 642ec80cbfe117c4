/** The topics page lists every topic except the dead-letter topics. */
import type { VNode } from "preact";
import { useView } from "../api.js";
import { Await, Title } from "../components/layout.js";
import { TopicLink } from "../components/links.js";
import { Pager, Table, useListing } from "../components/table.js";
import { count } from "../format.js";
import { CreateTopic } from "./topic-actions.js";
import { TopicState, writeQueuesOf } from "./topic.js";

export function TopicsPage(): VNode {
  const { listQuery, filterBox, setPage } = useListing();
  return (
    <>
      <Title text="Topics">
        {filterBox}
        <CreateTopic />
      </Title>
      <Await view={useView("topics", listQuery)}>
        {(page) => (
          <div class="card">
            <Table
              rows={page.rows}
              keyOf={({ topic }) => topic}
              empty={listQuery.filter === "" ? "There are no topics yet." : "No topic has that in its name."}
              columns={[
                ["Topic", ({ topic }) => <TopicLink topic={topic} />],
                ["Order", ({ order }) => order],
                ["State", (row) => <TopicState of={row} />],
                ["Broker groups", ({ shards }) => shards.map(({ brokerName }) => brokerName).join(", ")],
                ["Queues", (row) => count(writeQueuesOf(row)), "number"],
                ["Messages", ({ messages }) => count(messages), "number"],
                ["Per second", ({ rate }) => count(rate), "number"],
                ["Consumer groups", ({ consumerGroups }) => count(consumerGroups.length), "number"],
              ]}
            />
            <Pager of={page} onPageChange={setPage} />
          </div>
        )}
      </Await>
    </>
  );
}
