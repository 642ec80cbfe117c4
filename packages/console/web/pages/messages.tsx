/** The messages page searches a topic by time, message id, key or offset. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { events, type Input, useView } from "../api.js";
import { Field, Form, Select, type Values } from "../components/form.js";
import { Await, Empty, Title } from "../components/layout.js";
import { MessageLink, Preview, queueName } from "../components/links.js";
import { Table } from "../components/table.js";
import { bytes, count, localTime, NONE, time } from "../format.js";
import { navigate, type PageProps, type Query } from "../route.js";

const SEARCH_MODES = [
  ["time", "Time"],
  ["id", "Message id"],
  ["key", "Key"],
  ["offset", "Offset"],
] as const;
const HOUR_MS = 3_600_000;

export function MessagesPage({ query }: PageProps): VNode {
  const by = SEARCH_MODES.find(([mode]) => mode === query.by)?.[0];
  return (
    <>
      <Title text="Messages" />
      <div class="card search">
        <Search query={query} />
      </div>
      {by === undefined || query.topic === undefined ? (
        <Empty>Choose a topic, and search by time, id, key or offset.</Empty>
      ) : (
        <Results {...query} topic={query.topic} by={by} />
      )}
    </>
  );
}

function search(values: Values): void {
  const fields = ["topic", "by", "value", "brokerName", "queueId", "offset"].map(
    (name) => [name, values(name) || undefined] as const,
  );
  const fromMs = values("time") === "" ? undefined : new Date(values("time")).getTime();
  navigate("messages", { ...Object.fromEntries(fields), fromMs });
  // Repeating a search does not change the route, so this event reloads the results.
  events.dispatchEvent(new Event("change"));
}

function Search({ query }: { query: Query }): VNode {
  const [by, setBy] = useState(query.by ?? "time");
  const [from] = useState(() => localTime(Number(query.fromMs ?? Date.now() - HOUR_MS)));
  return (
    <Form submit="Search" onSubmit={search}>
      <Field label="Topic">
        <input name="topic" list="topics" required autocomplete="off" defaultValue={query.topic} />
      </Field>
      <datalist id="topics">
        {useView("topicNames", {}, false).data?.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <Field label="Search by">
        <Select name="by" options={SEARCH_MODES} initial={by} onSelect={setBy} />
      </Field>
      {by === "time" && (
        <Field label="From (local time)">
          <input name="time" type="datetime-local" step={1} required defaultValue={from} />
        </Field>
      )}
      {(by === "id" || by === "key") && (
        <Field label={by === "id" ? "Message id" : "Key"}>
          <input name="value" required size={36} defaultValue={query.value} />
        </Field>
      )}
      {by === "offset" && (
        <>
          <Field label="Broker group">
            <input name="brokerName" placeholder="if there are several" defaultValue={query.brokerName} />
          </Field>
          <Field label="Queue">
            <input name="queueId" type="number" min={0} required defaultValue={query.queueId ?? "0"} />
          </Field>
          <Field label="From offset">
            <input name="offset" type="number" min={0} required defaultValue={query.offset ?? "0"} />
          </Field>
        </>
      )}
    </Form>
  );
}

function Results(input: Input<"messages">): VNode {
  const goTo = (cursor: string | undefined): void => navigate("messages", { ...input, cursor });
  return (
    <Await view={useView("messages", input, false)}>
      {({ found, next }) => (
        <div class="card">
          <Table
            rows={found}
            keyOf={(row) => `${row.messageId} ${queueName(row)} ${row.offset}`}
            empty="No message was found."
            columns={[
              ["Id", (row) => <MessageLink to={row} />],
              ["Stored", ({ storedAtMs }) => time(storedAtMs)],
              ["Queue", queueName],
              ["Offset", ({ offset, state }) => (offset < 0 ? state : count(offset)), "number"],
              ["Order key", ({ orderKey }) => <span class="preview">{orderKey ?? NONE}</span>],
              ["Size", ({ bodyBytes }) => bytes(bodyBytes), "number"],
              ["Body", (row) => <Preview of={row} />],
            ]}
          />
          {(next !== undefined || input.cursor !== undefined) && (
            <nav class="pager" aria-label="Pages">
              <button disabled={input.cursor === undefined} onClick={() => goTo(undefined)}>
                First
              </button>
              {next === undefined ? "These are the last." : "There are more."}
              <button disabled={next === undefined} onClick={() => goTo(next)}>
                Next
              </button>
            </nav>
          )}
        </div>
      )}
    </Await>
  );
}
