/** The binary form in which a RocketMQ broker stores a message, and hands it to clients. Numbers are big-endian. */
import { crc32 } from "@node-rs/crc32";
import { invalid } from "@ordomq/protocol";
import { decodeProperties, encodeProperties } from "./properties.js";

/** RocketMQ 5 writes the second for a topic of over 127 bytes, whose length then takes two bytes. */
const MAGIC = { shortTopic: 0xdaa320a7, longTopic: 0xdaa320ab } as const;
const IPV6 = { bornHost: 0x10, storeHost: 0x20 } as const;
/** The bytes before the body, if both hosts have IPv4 addresses. */
const HEAD_BYTES = 88;
const MAX = { shortTopicBytes: 127, propertiesBytes: 32_767 } as const;

export interface Host {
  /** The 4 bytes of an IPv4 address. Only a decoded message can have the 16 of an IPv6 address. */
  readonly address: Buffer;
  readonly port: number;
}

export interface StoredMessage {
  readonly topic: string;
  readonly queueId: number;
  readonly queueOffset: number;
  /** Clients hand this number back to name the message. */
  readonly physicalOffset: number;
  /** The application's own number. */
  readonly flag: number;
  readonly sysFlag: number;
  readonly bornAtMs: number;
  readonly bornHost: Host;
  readonly storedAtMs: number;
  readonly storeHost: Host;
  readonly reconsumeTimes: number;
  readonly properties: ReadonlyMap<string, string>;
  readonly body: Buffer;
}

/**
 * Returns chunks, one of which is the body. Throws if the properties do not fit, since Java would silently drop the
 * message and those after it.
 */
export function encodeStoredMessage(message: StoredMessage): Buffer[] {
  const { topic, body } = message;
  const properties = encodeProperties(message.properties);
  const [topicBytes, propertiesBytes] = [Buffer.byteLength(topic), Buffer.byteLength(properties)];
  if (propertiesBytes > MAX.propertiesBytes)
    throw invalid(`the properties take ${propertiesBytes} bytes, and RocketMQ's clients read ${MAX.propertiesBytes}`);
  const topicLengthBytes = topicBytes > MAX.shortTopicBytes ? 2 : 1;
  const head = Buffer.allocUnsafe(HEAD_BYTES).fill(0);
  const tail = Buffer.allocUnsafe(topicLengthBytes + topicBytes + 2 + propertiesBytes);
  head.writeInt32BE(head.length + body.length + tail.length, 0);
  head.writeUInt32BE(topicLengthBytes === 1 ? MAGIC.shortTopic : MAGIC.longTopic, 4);
  head.writeInt32BE(crc32(body) & 0x7f_ff_ff_ff, 8);
  head.writeInt32BE(message.queueId, 12);
  head.writeInt32BE(message.flag, 16);
  writeLong(head, message.queueOffset, 20);
  writeLong(head, message.physicalOffset, 28);
  head.writeInt32BE(message.sysFlag & ~(IPV6.bornHost | IPV6.storeHost), 36);
  writeLong(head, message.bornAtMs, 40);
  writeHost(head, message.bornHost, 48);
  writeLong(head, message.storedAtMs, 56);
  writeHost(head, message.storeHost, 64);
  head.writeInt32BE(message.reconsumeTimes, 72);
  head.writeInt32BE(body.length, 84);
  const topicAt = tail.writeUIntBE(topicBytes, 0, topicLengthBytes);
  tail.write(properties, tail.writeUInt16BE(propertiesBytes, topicAt + tail.write(topic, topicAt)));
  return [head, body, tail];
}

/** Throws an `OrdoError` unless the bytes are whole messages whose bodies pass their checksums. */
export function decodeStoredMessages(bytes: Buffer): StoredMessage[] {
  const messages: StoredMessage[] = [];
  let at = 0;
  const take = (length: number): Buffer => {
    if (at + length > bytes.length) throw invalid("a stored message is cut short");
    return bytes.subarray(at, (at += length));
  };
  const int = (): number => take(4).readInt32BE();
  const long = (): number => Number(take(8).readBigInt64BE());
  const sized = (lengthBytes: number): Buffer => take(take(lengthBytes).readUIntBE(0, lengthBytes));
  const host = (isIpv6: number): Host => ({ address: take(isIpv6 === 0 ? 4 : 16), port: int() });
  while (at < bytes.length) {
    const [end, magic, checksum] = [at + int(), int() >>> 0, int()];
    if (magic !== MAGIC.shortTopic && magic !== MAGIC.longTopic)
      throw invalid("a stored message has an unknown format");
    const [queueId, flag, queueOffset, physicalOffset, sysFlag] = [int(), int(), long(), long(), int()];
    const [bornAtMs, bornHost] = [long(), host(sysFlag & IPV6.bornHost)];
    const [storedAtMs, storeHost, reconsumeTimes] = [long(), host(sysFlag & IPV6.storeHost), int()];
    long();
    const [body, topic] = [sized(4), sized(magic === MAGIC.shortTopic ? 1 : 2).toString()];
    const properties = decodeProperties(sized(2).toString());
    if (at > end || end > bytes.length) throw invalid("a stored message has a wrong size");
    if ((crc32(body) & 0x7f_ff_ff_ff) !== checksum) throw invalid("the body of a stored message fails its checksum");
    at = end;
    const times = { bornAtMs, bornHost, storedAtMs, storeHost };
    messages.push({
      topic,
      queueId,
      queueOffset,
      physicalOffset,
      flag,
      sysFlag,
      ...times,
      reconsumeTimes,
      properties,
      body,
    });
  }
  return messages;
}

/** The id from which a client learns where to ask for a message. */
export function offsetIdOf(storeHost: Host, physicalOffset: number): string {
  const id = Buffer.allocUnsafe(16);
  writeHost(id, storeHost, 0);
  writeLong(id, physicalOffset, 8);
  return id.toString("hex").toUpperCase();
}

function writeHost(target: Buffer, { address, port }: Host, at: number): void {
  target.writeInt32BE(port, at + address.copy(target, at, 0, 4));
}

function writeLong(target: Buffer, value: number, at: number): void {
  target.writeUInt32BE(value >>> 0, target.writeInt32BE(Math.floor(value / 2 ** 32), at));
}
