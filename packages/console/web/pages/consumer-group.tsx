/** The consumer group page shows lag, failing messages, consumers and queues, and offers to reset the offsets. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ConsumerGroupView, QueueView } from "../../src/api/consumer-groups.js";
import { runAction, useView } from "../api.js";
import { Chart } from "../components/chart.js";
import { Action, Field, Select, type Values } from "../components/form.js";
import { Await, Badge, Card, Title } from "../components/layout.js";
import { MessageLink, queueName, TopicLink } from "../components/links.js";
import { Table } from "../components/table.js";
import { atInstance, count, localTime, NONE, pluralize, size, time } from "../format.js";
import { hrefOf, type PageProps } from "../route.js";

const BLOCKS = {
  queue: ["bad", "blocks its queue"],
  key: ["bad", "blocks its key"],
  nothing: ["warn", "blocks nothing"],
  unknown: ["warn", "has no consumer"],
} as const;
const RESET_TARGETS = [
  ["time", "A time"],
  ["first", "The first message: consume all again"],
  ["last", "The end: skip all that is waiting"],
] as const;

const keyOf = (queue: QueueView): string => `${queue.topic} ${queue.instance} ${queueName(queue)}`;

export function lagOf({ lag, lagIsExact }: Pick<QueueView, "lag" | "lagIsExact">): string {
  return `${lagIsExact ? "" : "up to "}${count(lag)}`;
}

export function backlogOf({
  backlogBytes,
  backlogBytesAreExact,
}: Pick<QueueView, "backlogBytes" | "backlogBytesAreExact">): string {
  return size(backlogBytes, backlogBytesAreExact);
}

export function ConsumerGroupPage({ query: { group = "" } }: PageProps): VNode {
  const view = useView("group", { group });
  return (
    <>
      <Title kind="Consumer group" text={group}>
        <a href={hrefOf("dead-letters", { group })}>Its dead letters</a>
        {view.data !== undefined && <Reset {...view.data} />}
      </Title>
      <Await view={view}>
        {(data) => (
          <>
            <Failures {...data} />
            <Card
              title="Lag"
              aside={
                <span class="faint">
                  {lagOf(data)} not acknowledged, {backlogOf(data)}
                </span>
              }
            >
              <Chart label="Lag" samples={data.lags} />
            </Card>
            <Instances {...data} />
            <Queues {...data} />
          </>
        )}
      </Await>
    </>
  );
}

function Failures({ group, queues }: ConsumerGroupView): VNode | null {
  const rows = queues.flatMap((queue) => (queue.failing === null ? [] : { ...queue, ...queue.failing }));
  if (rows.length === 0) return null;
  const deadLetterAction = ({ topic, brokerName, instance, queueId, offset }: (typeof rows)[number]): VNode => (
    <Action
      label="Dead-letter"
      title={`Move offset ${offset} to the dead letters?`}
      submit="Move to dead letters"
      danger
      run={() =>
        runAction("deadLetter", { group, topic, brokerName, instance, queueId, offset }).then(
          () => `Moved offset ${offset} to the dead letters.`,
        )
      }
    >
      <p>
        {group}
        {atInstance({ instance })} continues without this message of {topic}. If you redrive it later, it comes out of
        order.
      </p>
    </Action>
  );
  return (
    <Card title="Failing messages" aside={<span class="faint">the first of each queue</span>}>
      <Table
        rows={rows}
        keyOf={keyOf}
        empty=""
        columns={[
          [
            "Message",
            (row) => (
              <MessageLink to={row} text={`${row.topic}, ${queueName(row)}, offset ${row.offset}${atInstance(row)}`} />
            ),
          ],
          ["Effect", ({ blocks }) => <Badge tone={BLOCKS[blocks][0]}>{BLOCKS[blocks][1]}</Badge>],
          [
            "Why",
            ({ reason, attempts }) =>
              reason || (attempts === 0 ? "It was redriven" : "It was not acknowledged in time"),
            "wide",
          ],
          ["Attempts", ({ attempts }) => count(attempts), "number"],
          ["Next attempt", ({ retryAtMs }) => (retryAtMs < Date.now() ? "due" : time(retryAtMs)), "number"],
          ["Actions", deadLetterAction, "actions"],
        ]}
      />
    </Card>
  );
}

function Instances({ consumers }: ConsumerGroupView): VNode {
  return (
    <Card title="Instances">
      <Table
        rows={consumers}
        keyOf={({ consumerId, topic, brokerName }) => `${consumerId} ${topic} ${brokerName}`}
        empty="No consumer is connected."
        columns={[
          ["Instance", ({ instance, consumerId }) => instance || consumerId],
          ["Topic", ({ topic }) => <TopicLink topic={topic} />],
          [
            "Mode",
            ({ orderly, broadcast }) =>
              `${orderly === "key" ? "ordered by key" : orderly ? "orderly" : "concurrent"}${broadcast ? ", broadcast" : ""}`,
          ],
          ["Filter", ({ filter }) => <code>{filter}</code>],
          ["Queues", ({ brokerName, queueIds }) => `${brokerName} / ${queueIds.join(", ") || "none"}`, "wide"],
        ]}
      />
    </Card>
  );
}

const oldestUnacknowledged = (queue: QueueView): VNode | string =>
  queue.consumerOffset < queue.brokerOffset ? (
    <MessageLink to={{ ...queue, offset: queue.consumerOffset }} text={count(queue.consumerOffset)} />
  ) : (
    NONE
  );

function Queues({ queues, consumers }: ConsumerGroupView): VNode {
  const names = new Map(consumers.map(({ consumerId, instance }) => [consumerId, instance || consumerId]));
  return (
    <Card title="Queues">
      <Table
        rows={queues}
        keyOf={keyOf}
        empty="The consumer group's topics do not exist yet."
        columns={[
          ["Topic", ({ topic }) => topic],
          [
            "Queue",
            (queue) => (
              <>
                {queueName(queue)}{" "}
                {queue.waitsFor && <Badge tone="warn">waits for {queueName({ ...queue, ...queue.waitsFor })}</Badge>}
              </>
            ),
          ],
          [
            "Owner",
            ({ owner, instance }) =>
              names.get(owner ?? "") ?? (
                <Badge tone="warn">{instance === "" ? "nobody" : `${instance}, offline`}</Badge>
              ),
          ],
          ["Oldest unacknowledged", oldestUnacknowledged, "number"],
          ["End", ({ brokerOffset }) => count(brokerOffset), "number"],
          ["Lag", lagOf, "number"],
          ["Backlog", backlogOf, "number"],
          ["In flight", ({ inFlight }) => count(inFlight), "number"],
          ["Retrying", ({ retrying }) => count(retrying), "number"],
          ["Expired unread", ({ missed }) => count(missed), "number"],
        ]}
      />
    </Card>
  );
}

function Reset({ group, topics, queues }: ConsumerGroupView): VNode {
  const run = async (values: Values): Promise<string> => {
    const place = values("to");
    const to = place === "first" || place === "last" ? place : new Date(values("time")).getTime();
    const positions = await runAction("reset", { group, topic: values("topic"), to });
    return `Reset ${pluralize(new Set(positions.map(queueName)).size, "queue")} of ${values("topic")} for ${group}.`;
  };
  return (
    <Action label="Reset" title={`Reset ${group}?`} submit="Reset offsets" danger run={run}>
      <p>Going back delivers messages again. Going forward skips them.</p>
      {queues.some(({ instance }) => instance !== "") && (
        <p>The consumer group is in broadcasting mode, so every instance is reset.</p>
      )}
      <Field label="Topic">
        <Select name="topic" options={topics.map((topic) => [topic, topic])} />
      </Field>
      <ResetTarget />
    </Action>
  );
}

function ResetTarget(): VNode {
  const [place, setPlace] = useState("time");
  const [now] = useState(() => localTime(Date.now()));
  return (
    <>
      <Field label="Continue from">
        <Select name="to" options={RESET_TARGETS} onSelect={setPlace} />
      </Field>
      {place === "time" && (
        <Field label="Local time">
          <input name="time" type="datetime-local" step={1} required defaultValue={now} />
        </Field>
      )}
    </>
  );
}
