import type { BinaryReader } from "@bufbuild/protobuf/wire";
import { BrokerDefinition, ProduceReply } from "../generated/ordomq/v1/broker.js";
import { NameServerDefinition } from "../generated/ordomq/v1/namesrv.js";
import { PeerDefinition } from "../generated/ordomq/v1/peer.js";
import { LIMITS } from "../limits.js";
import { pathOf } from "./wire.js";

const MIB = 1024 * 1024;

/** What the calls of one method may send. */
export interface RequestRule {
  readonly frameBytes: number;
  /** See `CountingReader`. */
  readonly values: number;
  /** Its large frames wait with the producers', apart from every other. */
  readonly produces: boolean;
  /** A reply that says nothing, for a caller who would take a long wait for a lost leader. */
  readonly reassurance: object | null;
  /** Its one reply carries messages, and a caller who is refused that reply asks again and gets the same. */
  readonly repeatable: boolean;
  /** Raft bounds its replies, and clients' load must not cut it off. */
  readonly peer: boolean;
  readonly streaming: boolean;
  readonly decode: (reader: BinaryReader) => unknown;
}

const USUAL = {
  frameBytes: 4 * MIB,
  values: 1_000_000,
  produces: false,
  reassurance: null,
  repeatable: false,
  peer: false,
};

const UNUSUAL = new Map<string, Partial<RequestRule>>([
  [
    pathOf(BrokerDefinition.methods.produce),
    { frameBytes: LIMITS.frameBytes, produces: true, reassurance: ProduceReply.decode(new Uint8Array()) },
  ],
  // Acks and failures of every queue that a consumer holds.
  [pathOf(BrokerDefinition.methods.consume), { frameBytes: 16 * MIB }],
  [pathOf(BrokerDefinition.methods.borrow), { repeatable: true }],
  [pathOf(BrokerDefinition.methods.read), { repeatable: true }],
  [pathOf(BrokerDefinition.methods.find), { repeatable: true }],
  // Every topic of a group, each with its whole layout.
  [pathOf(NameServerDefinition.methods.register), { frameBytes: LIMITS.frameBytes, values: 8_000_000 }],
  [pathOf(PeerDefinition.methods.listen), { peer: true }],
  ["/apache.rocketmq.v2.MessagingService/SendMessage", { frameBytes: LIMITS.frameBytes }],
]);

/** `deserialize` must pass its argument to a decoder of ts-proto's. Those take a reader as well as bytes. */
export function ruleOf(path: string, streaming: boolean, deserialize: (bytes: Buffer) => unknown): RequestRule {
  const decode = (reader: BinaryReader): unknown => Reflect.apply(deserialize, undefined, [reader]);
  return { ...USUAL, ...UNUSUAL.get(path), streaming, decode };
}
