/** The message page shows one message's fields and body, and its delivery state in each consumer group. */
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { MessageView } from "../../src/api/messages.js";
import { type Output, useView } from "../api.js";
import { asHex, asJson, asText, decodeBase64 } from "../body.js";
import { Await, Badge, Card, DefinitionList, Empty, Title } from "../components/layout.js";
import { ConsumerGroupLink, MessageLink, queueName, TopicLink } from "../components/links.js";
import { Table } from "../components/table.js";
import { bytes, count, NONE, pluralize, time } from "../format.js";
import { hrefOf, type PageProps } from "../route.js";

const STATES = {
  waiting: ["plain", "waiting or being handled"],
  retrying: ["bad", "awaiting retry"],
  done: ["good", "done"],
  filtered: ["plain", "filtered out"],
} as const;

export function MessagePage({ query }: PageProps): VNode {
  const view = useView("message", { ...query, topic: query.topic ?? "" }, false);
  return (
    <>
      <Title text="Message" />
      <Await view={view}>
        {(message) => (
          <>
            <Details {...message} />
            <Body {...message} />
            {message.offset >= 0 && message.origin === undefined && <Tracks {...message} />}
          </>
        )}
      </Await>
    </>
  );
}

function Details(message: MessageView): VNode {
  const { origin, offset, dueAtMs } = message;
  const properties = Object.entries(message.properties);
  return (
    <>
      <div class="card">
        <DefinitionList
          of={[
            ["Id", <code>{message.messageId}</code>],
            ["Topic", <TopicLink topic={message.topic} />],
            ["Queue", queueName(message)],
            offset < 0 ? ["State", message.state] : ["Offset", count(offset)],
            ["Position", message.position === "" ? undefined : <code>{message.position}</code>],
            ["Sent", time(message.bornAtMs)],
            ["Stored", time(message.storedAtMs)],
            ["Due", dueAtMs === undefined ? undefined : time(dueAtMs)],
            ["Order key", message.orderKey],
            ["Tag", message.tag],
            ["Keys", message.keys.join(", ")],
            ["Dedup key", message.dedupKey],
            [
              "Dead letter of",
              origin && (
                <MessageLink to={{ ...message, ...origin }} text={`${origin.topic}, offset ${origin.offset}`} />
              ),
            ],
            ["Attempts", origin?.attempts],
            ["Last failure", origin?.reason],
          ]}
        />
      </div>
      {properties.length > 0 && (
        <Card title="Properties">
          <DefinitionList of={properties.map(([name, value]) => [name, <code>{value}</code>])} />
        </Card>
      )}
    </>
  );
}

function Body({ head, bodyBytes }: MessageView): VNode {
  const { forms, shown, best } = useMemo(() => {
    const content = decodeBase64(head);
    const text = asText(content, content.length === bodyBytes);
    const json = text === null || content.length < bodyBytes ? null : asJson(text);
    return {
      forms: new Map([
        ["Text", text ?? new TextDecoder().decode(content)],
        ["JSON", json],
        ["Hex", asHex(content)],
      ]),
      shown: content.length,
      best: text === null ? "Hex" : json === null ? "Text" : "JSON",
    };
  }, [head, bodyBytes]);
  const [form, setForm] = useState(best);
  const aside = (
    <>
      <span class="faint">
        {shown < bodyBytes ? `the first ${bytes(shown)} of ${bytes(bodyBytes)}` : bytes(bodyBytes)}
      </span>
      <span class="actions" role="group" aria-label="Show the body as">
        {[...forms].map(([name, text]) => (
          <button key={name} aria-pressed={name === form} disabled={text === null} onClick={() => setForm(name)}>
            {name}
          </button>
        ))}
      </span>
    </>
  );
  return (
    <Card title="Body" aside={aside}>
      {bodyBytes === 0 ? <Empty>The body is empty.</Empty> : <pre tabIndex={0}>{forms.get(form)}</pre>}
    </Card>
  );
}

function Tracks({ topic, brokerName, queueId, offset }: MessageView): VNode {
  return (
    <Card title="Delivery">
      <Await view={useView("tracks", { topic, brokerName, queueId, offset })}>
        {(tracks) => (
          <Table
            rows={tracks}
            keyOf={({ group, instance }) => `${group} ${instance}`}
            empty="No consumer group consumes this topic."
            columns={[
              [
                "Consumer group",
                ({ group, instance }) => (
                  <>
                    <ConsumerGroupLink group={group} /> {instance}
                  </>
                ),
              ],
              ["State", (track) => <State {...track} />],
              [
                "Failures",
                ({ failing }) =>
                  failing === null || failing.attempts === 0
                    ? NONE
                    : `${pluralize(failing.attempts, "attempt")}: ${failing.reason}`,
                "wide",
              ],
            ]}
          />
        )}
      </Await>
    </Card>
  );
}

function State({ group, state, deadLettered }: Output<"tracks">[number]): VNode {
  return (
    <>
      <Badge tone={deadLettered && state === "done" ? "warn" : STATES[state][0]}>{STATES[state][1]}</Badge>{" "}
      {deadLettered && <a href={hrefOf("dead-letters", { group })}>among its dead letters</a>}
    </>
  );
}
