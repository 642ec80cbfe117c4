/** Translates the records of one topic into the messages that classic clients read. */
import { decodeRecord, LIMITS, type MessageRecord, OrdoError, quoted } from "@ordomq/protocol";
import { extensionsOf, FRAME_LIMITS, type Host, offsetIdOf, type StoredMessage, SYS_FLAG } from "@ordomq/rocketmq";
import { hostOf } from "./hosts.js";
import type { PhysicalOffsets } from "./physical-offset.js";

/** RocketMQ's default region. Clients of version 5 trace the consumption only of a message that has a region. */
export const REGION = "DefaultRegion";
/** What a message's properties may take as text. The rest is for those that a retry or a dead letter gains. */
export const MAX_PROPERTIES_BYTES = LIMITS.propertiesBytes - 1024;
/** The rest of a frame is for its header, and for the message's own header and properties. */
export const MAX_BODY_BYTES = FRAME_LIMITS.bytes - 64 * 1024;

/** Where and when a record is stored. */
export interface Place {
  readonly queueId: number;
  readonly offset: number;
  readonly storedAtMs: number;
}

export type OutgoingMessage = StoredMessage & { readonly properties: Map<string, string> };

export class TopicMessages {
  readonly #topic: string;
  readonly #offsets: PhysicalOffsets;
  readonly #storeHost: Host;
  readonly #clusterName: string;
  #born = { text: "", host: hostOf("") };

  constructor(topic: string, offsets: PhysicalOffsets, storeHost: Host, clusterName: string) {
    this.#topic = topic;
    this.#offsets = offsets;
    this.#storeHost = storeHost;
    this.#clusterName = clusterName;
  }

  physicalOffsetOf(queueId: number, offset: number): number {
    return this.#offsets.of(queueId, offset);
  }

  offsetIdOf(queueId: number, offset: number): string {
    return offsetIdOf(this.#storeHost, this.#offsets.of(queueId, offset));
  }

  /**
   * Takes one record. Throws MESSAGE_TOO_LARGE if no classic client can read the message, which only another protocol
   * can have stored. The caller must not pass over such a message silently.
   */
  toStored(record: Buffer, { queueId, offset, storedAtMs }: Place): OutgoingMessage {
    const message = decodeRecord(record, 0);
    const { messageId = message.messageId, bornHost = "", flag = 0, transaction, producerGroup } = extensionsOf(record);
    const properties = propertiesOf(message);
    properties
      .set("UNIQ_KEY", withoutSeparators(messageId))
      .set("CLUSTER", this.#clusterName)
      .set("MSG_REGION", REGION);
    if (producerGroup !== undefined) properties.set("PGROUP", producerGroup);
    // The text takes at most three times the bytes of the record's header, and a few hundred more.
    if (4 * (record.length - message.body.length) > MAX_PROPERTIES_BYTES || message.body.length > MAX_BODY_BYTES)
      checkReadable(messageId, properties, message.body);
    if (bornHost !== this.#born.text) this.#born = { text: bornHost, host: hostOf(bornHost) };
    return {
      topic: this.#topic,
      queueId,
      queueOffset: offset,
      physicalOffset: this.#offsets.of(queueId, offset),
      flag,
      sysFlag: transaction ? SYS_FLAG.committed : 0,
      bornAtMs: message.bornAtMs,
      bornHost: this.#born.host,
      storedAtMs,
      storeHost: this.#storeHost,
      reconsumeTimes: 0,
      properties,
      body: message.body,
    };
  }
}

function propertiesOf({ properties: own, keys, tag, orderKey }: MessageRecord): Map<string, string> {
  const properties = new Map<string, string>();
  if (keys.length > 0) properties.set("KEYS", withoutSeparators(keys.join(" ")));
  for (const [name, value] of Object.entries(own)) properties.set(withoutSeparators(name), withoutSeparators(value));
  if (tag !== undefined) properties.set("TAGS", withoutSeparators(tag));
  if (orderKey !== undefined) properties.set("__SHARDINGKEY", withoutSeparators(orderKey));
  return properties;
}

/** The format has no escape for its two separators, so they become the characters that picture them. */
function withoutSeparators(text: string): string {
  return text.replaceAll("\u0001", "\u2401").replaceAll("\u0002", "\u2402");
}

function checkReadable(messageId: string, properties: ReadonlyMap<string, string>, body: Buffer): void {
  let bytes = 0;
  for (const [name, value] of properties) bytes += Buffer.byteLength(name) + Buffer.byteLength(value) + 2;
  if (bytes <= MAX_PROPERTIES_BYTES && body.length <= MAX_BODY_BYTES) return;
  const problem =
    body.length > MAX_BODY_BYTES
      ? `its body has ${body.length} bytes, over the limit of ${MAX_BODY_BYTES}`
      : `its properties take ${bytes} bytes, over the limit of ${MAX_PROPERTIES_BYTES}`;
  throw new OrdoError("MESSAGE_TOO_LARGE", `no classic client can read message ${quoted(messageId)}: ${problem}`);
}
