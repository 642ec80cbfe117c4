/** The consumer groups page lists every consumer group with its state, its lag and the sizes of its backlog and dead letters. */
import type { VNode } from "preact";
import { useView } from "../api.js";
import { Badge } from "../components/layout.js";
import { ConsumerGroupLink, TopicLink } from "../components/links.js";
import { ListPage } from "../components/list-page.js";
import { count } from "../format.js";
import { backlogOf, lagOf } from "./consumer-group.js";

export function ConsumerGroupsPage(): VNode {
  return (
    <ListPage
      title="Consumer groups"
      useRows={(query) => useView("groups", query)}
      keyOf={({ group }) => group}
      empty="No consumer group has consumed a topic yet."
      noMatch="No consumer group has that in its name."
      columns={[
        ["Consumer group", ({ group }) => <ConsumerGroupLink group={group} />],
        ["State", (row) => <State {...row} />],
        ["Topics", ({ topics }) => topics.map((topic) => <TopicLink key={topic} topic={topic} />)],
        ["Instances", ({ instances }) => count(instances), "number"],
        ["Lag", (row) => lagOf(row), "number"],
        ["Backlog", (row) => backlogOf(row), "number"],
        ["Dead letters", ({ deadLetters }) => backlogOf(deadLetters), "number"],
      ]}
    />
  );
}

function State({ failing, instances }: { failing: number; instances: number }): VNode {
  if (failing > 0) return <Badge tone="bad">{count(failing)} failing</Badge>;
  return instances === 0 ? <Badge tone="warn">offline</Badge> : <Badge tone="good">online</Badge>;
}
