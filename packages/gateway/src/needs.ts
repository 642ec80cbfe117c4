/** What RocketMQ's calls ask of their callers. The leaders take this node's word for it. */
import { groupNeed, type Need, topicNeed } from "@ordomq/access";
import type { Caller } from "./caller.js";
import type { Resource, SendMessageRequest, Settings } from "./schema.js";

export type Needs<Request> = (caller: Caller, request: Request) => Need[];

interface About {
  readonly topic: Resource | undefined;
}

export const anyAccount: Needs<unknown> = () => [];

export const usesTopic: Needs<About> = (caller, { topic }) => [topicNeed(caller.topic(topic), "PUB", "SUB")];

export const sendsToTopic: Needs<About> = (caller, { topic }) => [topicNeed(caller.topic(topic), "PUB")];

export const sendsMessages: Needs<SendMessageRequest> = (caller, { messages }) =>
  messages.flatMap((message) => sendsToTopic(caller, message));

export const consumes: Needs<About & { readonly group: Resource | undefined }> = (caller, { topic, group }) => [
  groupNeed(caller.group(group), "SUB"),
  topicNeed(caller.topic(topic), "SUB"),
];

/** A producer's topics are checked when it sends, and before it is asked about a transaction. */
export const declares: Needs<Settings> = (caller, { pubSub }) =>
  pubSub?.$case === "subscription" ? [groupNeed(caller.group(pubSub.value.group), "SUB")] : [];
