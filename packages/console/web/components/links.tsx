/** This module has the links to topics, consumer groups and messages, and the preview of a message body. */
import type { VNode } from "preact";
import type { MessageView } from "../../src/api/messages.js";
import { asText, decodeBase64, hexOf } from "../body.js";
import { hrefOf } from "../route.js";

type MessageLocation = Pick<MessageView, "topic" | "brokerName" | "queueId" | "offset"> & {
  readonly messageId?: string;
};

export function TopicLink({ topic }: { topic: string }): VNode {
  return <a href={hrefOf("topic", { topic })}>{topic}</a>;
}

export function ConsumerGroupLink({ group }: { group: string }): VNode {
  return <a href={hrefOf("group", { group })}>{group}</a>;
}

export function MessageLink({
  to: { topic, brokerName, queueId, offset, messageId },
  text,
}: {
  to: MessageLocation;
  text?: string;
}): VNode {
  const query = offset < 0 ? { topic, messageId } : { topic, brokerName, queueId, offset };
  return (
    <a href={hrefOf("message", query)} class={text === undefined ? "id" : undefined}>
      {text ?? messageId}
    </a>
  );
}

export function Preview({ of: { head, bodyBytes } }: { of: MessageView }): VNode {
  const bytes = decodeBase64(head);
  return <code class="preview">{asText(bytes, bytes.length === bodyBytes) ?? hexOf(bytes)}</code>;
}

export function queueName({ brokerName, queueId }: Pick<MessageLocation, "brokerName" | "queueId">): string {
  return `${brokerName} / ${queueId}`;
}
