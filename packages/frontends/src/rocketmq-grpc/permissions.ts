/**
 * The permissions that each RocketMQ call requires. This node checks them, and the leaders trust it to have done so.
 */
import { groupPermission, type Permission, topicPermission } from "@ordomq/auth";
import type { Caller } from "./caller.js";
import type { Resource, SendMessageRequest, Settings } from "./schema.js";

export type RequiredPermissions<Request> = (caller: Caller, request: Request) => Permission[];

interface TopicRequest {
  readonly topic: Resource | undefined;
}

export const anyAccount: RequiredPermissions<unknown> = () => [];

export const usesTopic: RequiredPermissions<TopicRequest> = (caller, { topic }) => [
  topicPermission(caller.topic(topic), "PUB", "SUB"),
];

export const sendsToTopic: RequiredPermissions<TopicRequest> = (caller, { topic }) => [
  topicPermission(caller.topic(topic), "PUB"),
];

export const sendsMessages: RequiredPermissions<SendMessageRequest> = (caller, { messages }) =>
  messages.flatMap((message) => sendsToTopic(caller, message));

export const consumes: RequiredPermissions<TopicRequest & { readonly group: Resource | undefined }> = (
  caller,
  { topic, group },
) => [groupPermission(caller.group(group), "SUB"), topicPermission(caller.topic(topic), "SUB")];

/** A producer's topics are checked later: when it sends, and before it gets a transaction check. */
export const sendsSettings: RequiredPermissions<Settings> = (caller, { pubSub }) =>
  pubSub?.$case === "subscription" ? [groupPermission(caller.group(pubSub.value.group), "SUB")] : [];
