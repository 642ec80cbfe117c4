/** The consumer groups page lists every consumer group with its state and lag. */
import type { VNode } from "preact";
import { useView } from "../api.js";
import { Await, Badge, Title } from "../components/layout.js";
import { ConsumerGroupLink, TopicLink } from "../components/links.js";
import { Pager, Table, useListing } from "../components/table.js";
import { count } from "../format.js";
import { lagOf } from "./consumer-group.js";

export function ConsumerGroupsPage(): VNode {
  const { listQuery, filterBox, setPage } = useListing();
  return (
    <>
      <Title text="Consumer groups">{filterBox}</Title>
      <Await view={useView("groups", listQuery)}>
        {(page) => (
          <div class="card">
            <Table
              rows={page.rows}
              keyOf={({ group }) => group}
              empty={
                listQuery.filter === ""
                  ? "No consumer group has consumed a topic yet."
                  : "No consumer group has that in its name."
              }
              columns={[
                ["Consumer group", ({ group }) => <ConsumerGroupLink group={group} />],
                ["State", (row) => <State {...row} />],
                ["Topics", ({ topics }) => topics.map((topic) => <TopicLink key={topic} topic={topic} />)],
                ["Instances", ({ instances }) => count(instances), "number"],
                ["Lag", lagOf, "number"],
              ]}
            />
            <Pager of={page} onPageChange={setPage} />
          </div>
        )}
      </Await>
    </>
  );
}

function State({ failing, instances }: { failing: number; instances: number }): VNode {
  if (failing > 0) return <Badge tone="bad">{count(failing)} failing</Badge>;
  return instances === 0 ? <Badge tone="warn">offline</Badge> : <Badge tone="good">online</Badge>;
}
