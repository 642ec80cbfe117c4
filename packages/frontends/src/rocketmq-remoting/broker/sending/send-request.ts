/** Reads the fields of a send, which come under their full names or under single letters. */
import { type Command, decodeProperties, integerField, REQUEST, textField } from "@ordomq/rocketmq";

const LONG_NAMES = {
  producerGroup: "producerGroup",
  topic: "topic",
  queueId: "queueId",
  sysFlag: "sysFlag",
  bornAtMs: "bornTimestamp",
  flag: "flag",
  properties: "properties",
  reconsumeTimes: "reconsumeTimes",
  maxReconsumeTimes: "maxReconsumeTimes",
  batch: "batch",
};
const SHORT_NAMES: typeof LONG_NAMES = {
  producerGroup: "a",
  topic: "b",
  queueId: "e",
  sysFlag: "f",
  bornAtMs: "g",
  flag: "h",
  properties: "i",
  reconsumeTimes: "j",
  maxReconsumeTimes: "l",
  batch: "m",
};

export interface SendRequest {
  readonly producerGroup: string;
  readonly topic: string;
  /** A negative id leaves the choice to the broker. */
  readonly queueId: number;
  readonly sysFlag: number;
  readonly bornAtMs: number;
  readonly flag: number;
  readonly properties: Map<string, string>;
  readonly isBatch: boolean;
}

export function topicOfSend(request: Command): string {
  return textField(request, namesOf(request).topic);
}

export function readSend(request: Command): SendRequest {
  const names = namesOf(request);
  return {
    producerGroup: textField(request, names.producerGroup, ""),
    topic: textField(request, names.topic),
    queueId: integerField(request, names.queueId),
    sysFlag: integerField(request, names.sysFlag, 0),
    bornAtMs: integerField(request, names.bornAtMs, 0),
    flag: integerField(request, names.flag, 0) | 0,
    properties: decodeProperties(textField(request, names.properties, "")),
    isBatch: request.code === REQUEST.sendBatchMessage || request.fields.get(names.batch) === "true",
  };
}

/** Only a send to a retry topic has these. */
export function retryCountsOf(request: Command): { reconsumeTimes: number; maxReconsumeTimes: number | undefined } {
  const { reconsumeTimes, maxReconsumeTimes } = namesOf(request);
  return {
    reconsumeTimes: integerField(request, reconsumeTimes, 0),
    maxReconsumeTimes: request.fields.has(maxReconsumeTimes) ? integerField(request, maxReconsumeTimes) : undefined,
  };
}

/** The request code does not tell, since older clients send a batch with the full names. */
function namesOf({ fields }: Command): typeof LONG_NAMES {
  return fields.has(SHORT_NAMES.topic) ? SHORT_NAMES : LONG_NAMES;
}
