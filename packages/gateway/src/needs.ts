/**
 * The permissions that each RocketMQ call requires. This node checks them, and the leaders trust it to have done so.
 */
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

/** A producer's topics are checked later: when it sends, and before it gets a transaction check. */
export const declares: Needs<Settings> = (caller, { pubSub }) =>
  pubSub?.$case === "subscription" ? [groupNeed(caller.group(pubSub.value.group), "SUB")] : [];
