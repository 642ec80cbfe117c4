/** This module has the dialogs that create, edit and delete a topic, and send a message to it. */
import type { VNode } from "preact";
import type { TopicView } from "../../src/api/topics.js";
import { ApiError, runAction, useView } from "../api.js";
import { Action, Field, Select, type Values } from "../components/form.js";
import { MessageLink, queueName, TopicLink } from "../components/links.js";
import { pluralize } from "../format.js";
import { navigate } from "../route.js";

const ORDERS = [
  ["normal", "Normal"],
  ["strict", "Strict: each key keeps its order"],
] as const;
const PERMS = [
  ["6", "Read and write"],
  ["4", "Read only"],
  ["2", "Write only"],
] as const;
const UNACKNOWLEDGED = [
  ["false", "Are kept past these limits"],
  ["true", "Expire too, and are lost"],
] as const;

type Retention = Pick<TopicView, "retentionTime" | "retentionSize" | "expireUnacknowledged">;
const DEFAULT_RETENTION: Retention = { retentionTime: "", retentionSize: "", expireUnacknowledged: false };

const orderOf = (values: Values): "strict" | "normal" => (values("order") === "strict" ? "strict" : "normal");

/** A field that the user has not edited is left out, since it shows a rounded size, and may be out of date. */
function changedRetention(
  values: Values,
  before: Retention,
): { [Name in keyof Retention]: Retention[Name] | undefined } {
  const changed = (name: keyof Retention): string | undefined =>
    values(name) === String(before[name]) ? undefined : values(name);
  return {
    retentionTime: changed("retentionTime"),
    retentionSize: changed("retentionSize"),
    expireUnacknowledged: changed("expireUnacknowledged") === undefined ? undefined : !before.expireUnacknowledged,
  };
}

function RetentionFields({ retentionTime, retentionSize, expireUnacknowledged }: Retention): VNode {
  return (
    <>
      <Field label="Retention time" hint="Such as 12h, 30d or forever. If it is empty, the broker's setting counts.">
        <input name="retentionTime" defaultValue={retentionTime} autocomplete="off" />
      </Field>
      <Field label="Size limit in each broker group" hint="Such as 500MB or 10GiB. If it is empty, there is none.">
        <input name="retentionSize" defaultValue={retentionSize} autocomplete="off" />
      </Field>
      <Field label="Unacknowledged messages">
        <Select name="expireUnacknowledged" options={UNACKNOWLEDGED} initial={String(expireUnacknowledged)} />
      </Field>
    </>
  );
}

async function create(values: Values): Promise<VNode> {
  const { topic } = await runAction("createTopic", {
    topic: values("topic").trim(),
    queues: values("queues"),
    order: orderOf(values),
    cluster: values("cluster") || undefined,
    ...changedRetention(values, DEFAULT_RETENTION),
  });
  return (
    <>
      Created <TopicLink topic={topic} />.
    </>
  );
}

export function CreateTopic(): VNode {
  return (
    <Action label="Create topic" title="Create a topic" submit="Create" run={create}>
      <Field label="Name" hint="Letters, digits, and - _ % |">
        <input name="topic" required maxLength={127} autocomplete="off" />
      </Field>
      <QueueCount name="queues" label="Queues in each broker group" initial={8} />
      <Field label="Order">
        <Select name="order" options={ORDERS} />
      </Field>
      <ClusterChoice />
      <RetentionFields {...DEFAULT_RETENTION} />
    </Action>
  );
}

function ClusterChoice(): VNode | null {
  const names = [...new Set(useView("cluster", {}, false).data?.map(({ clusterName }) => clusterName))];
  if (names.length < 2) return null;
  return (
    <Field label="Cluster">
      <Select name="cluster" options={names.map((name) => [name, name])} />
    </Field>
  );
}

function QueueCount({ name, label, initial }: { name: string; label: string; initial: number | undefined }): VNode {
  return (
    <Field label={label}>
      <input name={name} type="number" required min={0} max={4096} defaultValue={String(initial)} />
    </Field>
  );
}

/**
 * Only changed fields are sent, so broker groups with different queue counts keep them unless the user edits the count.
 */
export function EditTopic({ of: view }: { of: TopicView }): VNode {
  const { topic, order, perm, shards } = view;
  const { queues, readQueues } = shards.find((shard) => shard.queues > 0) ?? {};
  const run = async (values: Values): Promise<string> => {
    const changed = (name: string, before: number | undefined): number | undefined =>
      values(name) === "" || Number(values(name)) === before ? undefined : Number(values(name));
    const [writeQueues, read, resized] = [
      changed("writeQueues", queues),
      changed("readQueues", readQueues),
      changed("queues", queues),
    ];
    if (resized !== undefined) await runAction("resizeTopic", { topic, queues: resized });
    await runAction("updateTopic", {
      topic,
      order: orderOf(values) === order ? undefined : orderOf(values),
      perm: ([2, 4, 6] as const).find((each) => each === changed("perm", perm)),
      // A new read queue count is always sent with a write queue count, which would otherwise rise to match it.
      writeQueues: writeQueues ?? (read === undefined ? undefined : Math.min(read, Number(values("writeQueues")))),
      readQueues: read,
      ...changedRetention(values, view),
    });
    return `Changed ${topic}.`;
  };
  return (
    <Action label="Edit" title={`Edit ${topic}`} submit="Save" run={run}>
      {order === "strict" ? (
        <>
          <QueueCount name="queues" label="Queues in each broker group" initial={queues} />
          <p class="faint">
            Sends go on, and every key keeps its order. Retired queues stay readable while they hold messages.
          </p>
        </>
      ) : (
        <>
          <QueueCount name="writeQueues" label="Write queues in each broker group" initial={queues} />
          <QueueCount name="readQueues" label="Read queues in each broker group" initial={readQueues} />
        </>
      )}
      <Field label="Access">
        <Select name="perm" options={PERMS} initial={String(perm)} />
      </Field>
      <Field label="Order">
        <Select name="order" options={ORDERS} initial={order} />
      </Field>
      <RetentionFields {...view} />
    </Action>
  );
}

export function DeleteTopic({ of: { topic, messages } }: { of: TopicView }): VNode {
  const run = async (values: Values): Promise<string> => {
    if (values("name").trim() !== topic) throw new ApiError("INVALID_ARGUMENT", "That is not the topic's name.");
    await runAction("deleteTopic", { topic });
    navigate("topics");
    return `Deleted ${topic}.`;
  };
  return (
    <Action label="Delete" title={`Delete ${topic}?`} submit="Delete topic" danger run={run}>
      <p>This permanently deletes its {pluralize(messages, "message")} and every consumer group's progress on it.</p>
      <Field label="Type the topic's name to confirm">
        <input name="name" required autocomplete="off" />
      </Field>
    </Action>
  );
}

export function SendMessage({ topic }: { topic: string }): VNode {
  const run = async (values: Values): Promise<VNode> => {
    const keys = values("keys").split(/\s+/).filter(Boolean);
    const receipt = await runAction("send", {
      topic,
      body: values("body"),
      orderKey: values("orderKey") || undefined,
      tag: values("tag") || undefined,
      keys,
    });
    return (
      <>
        Stored <MessageLink to={{ ...receipt, topic }} /> at offset {receipt.offset} of {queueName(receipt)}.
      </>
    );
  };
  return (
    <Action label="Send a message" title={`Send a message to ${topic}`} submit="Send" run={run}>
      <Field label="Body" hint="The topic's consumers will get it like any other.">
        <textarea name="body" rows={5} />
      </Field>
      <Field label="Order key">
        <input name="orderKey" />
      </Field>
      <Field label="Tag">
        <input name="tag" />
      </Field>
      <Field label="Keys" hint="For finding it again, separated by spaces">
        <input name="keys" />
      </Field>
    </Action>
  );
}
