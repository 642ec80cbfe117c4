/** The dead letters page lists the consumer groups that have dead letters, and shows, redrives and discards them. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { MessageView } from "../../src/api/messages.js";
import { type Input, runAction, useView } from "../api.js";
import { Action } from "../components/form.js";
import { Await, Empty, Title } from "../components/layout.js";
import { MessageLink, Preview } from "../components/links.js";
import { ListPage } from "../components/list-page.js";
import { Pager, Table } from "../components/table.js";
import { atInstance, count, pluralize, size, time } from "../format.js";
import { hrefOf, type PageProps } from "../route.js";

const NO_DEAD_LETTERS = "This consumer group has no dead letters.";

export function DeadLettersPage({ query: { group } }: PageProps): VNode {
  return group === undefined ? <ConsumerGroupList /> : <DeadLetterList key={group} group={group} />;
}

function ConsumerGroupList(): VNode {
  return (
    <ListPage
      title="Dead letters"
      useRows={(query) => useView("deadLetterGroups", query)}
      keyOf={({ group }) => group}
      empty="No consumer group has dead letters."
      noMatch="No consumer group with dead letters has that in its name."
      columns={[
        ["Consumer group", ({ group }) => <a href={hrefOf("dead-letters", { group })}>{group}</a>],
        ["Dead letters", ({ letters }) => count(letters), "number"],
        ["Size", ({ bytes, bytesAreExact }) => size(bytes, bytesAreExact), "number"],
        ["Newest", ({ lastAtMs }) => time(lastAtMs), "number"],
      ]}
    />
  );
}

function DeadLetterList({ group }: { group: string }): VNode {
  const [page, setPage] = useState(0);
  const view = useView("deadLetters", { group, page });
  const total = view.data?.total ?? 0;
  const actionsOf = ({ messageId, origin }: MessageView): VNode => (
    <LetterActions
      what={origin?.instance ? "this message for each instance that dead-lettered it" : "this dead letter"}
      input={{ group, topic: origin?.topic, messageId }}
    />
  );
  return (
    <>
      <Title kind="Dead letters of" text={group}>
        {total > 0 && <LetterActions all what={`all ${pluralize(total, "dead letter")}`} input={{ group }} />}
      </Title>
      {view.failure?.code === "TOPIC_NOT_FOUND" ? (
        <Empty>{NO_DEAD_LETTERS}</Empty>
      ) : (
        <Await view={view}>
          {(letters) => (
            <div class="card">
              <Table
                rows={letters.rows}
                keyOf={({ brokerName, offset }) => `${brokerName} ${offset}`}
                empty={NO_DEAD_LETTERS}
                columns={[
                  ["Id", (row) => <MessageLink to={row} />],
                  ["Dead-lettered", ({ storedAtMs }) => time(storedAtMs)],
                  ["From", ({ origin }) => origin && `${origin.topic}${atInstance(origin)}`],
                  ["Attempts", ({ origin }) => count(origin?.attempts ?? null), "number"],
                  ["Why", ({ origin }) => origin?.reason, "wide"],
                  ["Body", (row) => <Preview of={row} />],
                  ["Actions", actionsOf, "actions"],
                ]}
              />
              <Pager of={letters} onPageChange={setPage} />
            </div>
          )}
        </Await>
      )}
    </>
  );
}

interface ActionProps {
  readonly all?: boolean;
  readonly what: string;
  readonly input: Input<"redrive">;
}

function LetterActions(props: ActionProps): VNode {
  return (
    <>
      <Redrive {...props} /> <Discard {...props} />
    </>
  );
}

function Discard({ all = false, what, input }: ActionProps): VNode {
  const run = async (): Promise<string> =>
    `Discarded ${pluralize((await runAction("discardDeadLetters", input)).discarded, "dead letter")}.`;
  return (
    <Action label={all ? "Discard all" : "Discard"} title={`Discard ${what}?`} submit="Discard" danger run={run}>
      <p>A discarded dead letter may expire. Until it does, it stays in this list, and can still be redriven.</p>
    </Action>
  );
}

function Redrive({ all = false, what, input }: ActionProps): VNode {
  const run = async (): Promise<string> => {
    const { redriven, left } = await runAction("redrive", input);
    return `Redrove ${pluralize(redriven, "message")}.${left > 0 ? ` ${count(left)} could not be: they have expired, or too many retries are waiting.` : ""}`;
  };
  return (
    <Action label={all ? "Redrive all" : "Redrive"} title={`Redrive ${what}?`} submit="Redrive" danger run={run}>
      <p>
        {input.group} gets each again, out of order, unless it was redriven before. Dead letters stay in this list until
        they expire.
      </p>
    </Action>
  );
}
