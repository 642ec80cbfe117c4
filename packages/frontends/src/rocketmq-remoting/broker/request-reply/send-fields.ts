import { type Command, REQUEST } from "@ordomq/rocketmq";

const SHORT_NAMES = {
  producerGroup: "a",
  topic: "b",
  defaultTopic: "c",
  defaultTopicQueueNums: "d",
  queueId: "e",
  sysFlag: "f",
  bornTimestamp: "g",
  flag: "h",
  properties: "i",
} as const;

/** A field of a send, in either of its two forms. */
export function sendField({ code, fields }: Command, name: keyof typeof SHORT_NAMES): string | undefined {
  return fields.get(code === REQUEST.sendMessage || code === REQUEST.sendReplyMessage ? name : SHORT_NAMES[name]);
}
