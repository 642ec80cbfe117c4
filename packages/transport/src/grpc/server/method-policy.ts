/** This module says, for each gRPC method, how large its requests may be and how the server meters its calls. */
import type { BinaryReader } from "@bufbuild/protobuf/wire";
import {
  BrokerDefinition,
  type Codec,
  LIMITS,
  NameServerDefinition,
  PeerDefinition,
  ProduceReply,
  RelayDefinition,
} from "@ordomq/protocol";
import { pathOf } from "../services.js";

const MIB = 1024 * 1024;

export interface MethodPolicy {
  readonly frameBytes: number;
  /** The most values that one request may decode to. See `CountingReader`. */
  readonly values: number;
  /** Whether the method's large frames use the producers' memory budget, which is separate from the others. */
  readonly produces: boolean;
  /** An empty reply to send while a request waits, for callers that would mistake a long silence for a lost leader. */
  readonly keepaliveReply: object | null;
  /** Whether the method's single reply carries messages and can be dropped, because a retry gets the same reply. */
  readonly idempotent: boolean;
  /**
   * Whether the method carries Raft traffic. Raft bounds those replies itself, and client load must not cut them off.
   */
  readonly peer: boolean;
  readonly streaming: boolean;
  readonly decode: (reader: BinaryReader) => unknown;
  /** The codec of a stream's replies, if the server frames them itself. Otherwise grpc-js does. */
  readonly replyType: Codec<unknown> | null;
}

const DEFAULTS = {
  frameBytes: 4 * MIB,
  values: 1_000_000,
  produces: false,
  keepaliveReply: null,
  idempotent: false,
  peer: false,
};

const OVERRIDES = new Map<string, Partial<MethodPolicy>>([
  [
    pathOf(BrokerDefinition.methods.produce),
    { frameBytes: LIMITS.frameBytes, produces: true, keepaliveReply: ProduceReply.decode(new Uint8Array()) },
  ],
  // One request can hold the acks and failures of every queue that a consumer owns.
  [pathOf(BrokerDefinition.methods.consume), { frameBytes: 16 * MIB }],
  // A round of an outbox has a few MiB, and may end with all that one handler call emitted.
  [pathOf(BrokerDefinition.methods.forward), { frameBytes: 16 * MIB, produces: true }],
  [pathOf(BrokerDefinition.methods.importDeadLetters), { frameBytes: LIMITS.frameBytes, produces: true }],
  [pathOf(BrokerDefinition.methods.borrow), { idempotent: true }],
  [pathOf(BrokerDefinition.methods.read), { idempotent: true }],
  [pathOf(BrokerDefinition.methods.find), { idempotent: true }],
  // A registration lists every topic of a broker group, each with its whole queue map.
  [pathOf(NameServerDefinition.methods.register), { frameBytes: LIMITS.frameBytes, values: 8_000_000 }],
  [pathOf(PeerDefinition.methods.listen), { peer: true }],
  // A call carries a whole frame of the remoting protocol.
  [pathOf(RelayDefinition.methods.callRemotingClient), { frameBytes: 17 * MIB }],
  ["/apache.rocketmq.v2.MessagingService/SendMessage", { frameBytes: LIMITS.frameBytes }],
]);

/** `deserialize` must pass its argument to a ts-proto decoder, which accepts a reader as well as bytes. */
export function methodPolicyOf(
  path: string,
  streaming: boolean,
  deserialize: (bytes: Buffer) => unknown,
  replyType: Codec<unknown> | null,
): MethodPolicy {
  const decode = (reader: BinaryReader): unknown => Reflect.apply(deserialize, undefined, [reader]);
  return { ...DEFAULTS, ...OVERRIDES.get(path), streaming, decode, replyType };
}
