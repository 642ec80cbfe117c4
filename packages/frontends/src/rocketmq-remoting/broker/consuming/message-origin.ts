/**
 * Every message that is handed to a consumer says in a property where the consumer got it. A client that returns a
 * message by a plain send copies its properties, may send it to any broker group, and names it in no other exact way:
 * two stored messages can have the same `UNIQ_KEY`.
 */

export const ORIGIN_PROPERTY = "ORDO_ORIGIN";

export interface MessageOrigin {
  readonly brokerName: string;
  /** It is empty for the retry queue. */
  readonly topic: string;
  readonly queueId: number;
  readonly offset: number;
  /** It tells the message from those of a later topic of the same name, and from another consumer group's retries. */
  readonly physicalOffset: number;
}

export function formatOrigin({ brokerName, topic, queueId, offset, physicalOffset }: MessageOrigin): string {
  return `${topic}:${queueId}:${offset}:${physicalOffset}:${brokerName}`;
}

export function parseOrigin(text: string): MessageOrigin | null {
  const match = /^([%|\w-]*):(\d{1,4}):(\d{1,15}):(\d{1,16}):(.+)$/.exec(text);
  if (match === null) return null;
  const [, topic = "", queueId, offset, physicalOffset, brokerName = ""] = match;
  return {
    brokerName,
    topic,
    queueId: Number(queueId),
    offset: Number(offset),
    physicalOffset: Number(physicalOffset),
  };
}
