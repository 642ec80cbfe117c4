/** The topic page shows one topic's settings, message rate and queues. */
import type { VNode } from "preact";
import type { TopicView } from "../../src/api/topics.js";
import { useView } from "../api.js";
import { Chart } from "../components/chart.js";
import { Await, Badge, Card, DefinitionList, Title } from "../components/layout.js";
import { ConsumerGroupLink, queueName } from "../components/links.js";
import { Table } from "../components/table.js";
import { count, size, time } from "../format.js";
import { hrefOf, type PageProps } from "../route.js";
import { DeleteTopic, EditTopic, SendMessage } from "./topic-actions.js";

const RECENT_MESSAGES = 20;

export function TopicPage({ query: { topic = "" } }: PageProps): VNode {
  const view = useView("topic", { topic });
  return (
    <>
      <Title kind="Topic" text={topic}>
        {view.data !== undefined && (
          <>
            <SendMessage topic={topic} />
            <EditTopic of={view.data} />
            <DeleteTopic of={view.data} />
          </>
        )}
      </Title>
      <Await view={view}>{(data) => <Details {...data} />}</Await>
    </>
  );
}

function Details(view: TopicView): VNode {
  const { topic, order, messages, rates, queues, consumerGroups } = view;
  const recent = (queue: TopicView["queues"][number]): string =>
    hrefOf("messages", {
      topic,
      by: "offset",
      brokerName: queue.brokerName,
      queueId: queue.queueId,
      offset: Math.max(queue.minOffset, queue.maxOffset - RECENT_MESSAGES),
    });
  return (
    <>
      <div class="card">
        <DefinitionList
          of={[
            ["Order", order],
            ["State", <TopicState of={view} />],
            ["Write queues", count(writeQueuesOf(view))],
            ["Messages", count(messages)],
            ["Size", size(view.bytes, view.bytesAreExact)],
            ["Archived", size(view.archivedBytes, view.bytesAreExact)],
            ["Retention", retentionOf(view)],
            ["Per second", count(rates.at(-1)?.[1] ?? null)],
            [
              "Consumer groups",
              consumerGroups.length === 0
                ? "none"
                : consumerGroups.map((group) => <ConsumerGroupLink key={group} group={group} />),
            ],
          ]}
        />
      </div>
      <Card title="Messages per second">
        <Chart label="Messages per second" samples={rates} />
      </Card>
      <Card title="Queues">
        <Table
          rows={queues}
          keyOf={queueName}
          empty="This topic has no queue that can be read."
          columns={[
            ["Queue", (queue) => <a href={recent(queue)}>{queueName(queue)}</a>],
            ["First offset", ({ minOffset }) => count(minOffset), "number"],
            ["Next offset", ({ maxOffset }) => count(maxOffset), "number"],
            ["Size", (queue) => size(queue.bytes, queue.bytesAreExact), "number"],
            ["Delayed or undecided", ({ held }) => count(held), "number"],
            ["Last message", ({ lastStoredAtMs }) => time(lastStoredAtMs), "number"],
          ]}
        />
      </Card>
    </>
  );
}

export function retentionOf({
  retentionTime,
  retentionSize,
  expireUnacknowledged,
}: Pick<TopicView, "retentionTime" | "retentionSize" | "expireUnacknowledged">): string {
  const parts = [
    retentionTime || "default",
    retentionSize && `up to ${retentionSize}`,
    expireUnacknowledged && "expires unacknowledged",
  ];
  return parts.filter(Boolean).join(", ");
}

export function writeQueuesOf({ shards }: Pick<TopicView, "shards">): number {
  return shards.reduce((total, { queues }) => total + queues, 0);
}

export function TopicState({
  of: { perm, paused, incompleteOn },
}: {
  of: Pick<TopicView, "perm" | "paused" | "incompleteOn">;
}): VNode {
  if (incompleteOn.length > 0) return <Badge tone="bad">change incomplete on {incompleteOn.join(", ")}</Badge>;
  if (paused) return <Badge tone="warn">paused</Badge>;
  return perm === 6 ? (
    <Badge tone="good">open</Badge>
  ) : (
    <Badge tone="warn">{perm === 4 ? "read only" : "write only"}</Badge>
  );
}
