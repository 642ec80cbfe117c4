/** Converts between the Raft core's messages and the protobuf frames of peer.proto. */
import type { PeerFrame } from "@ordomq/protocol";
import type { Message, NodeId } from "@ordomq/raft";

// The schema gives each kind of Raft message the same name and fields. The compiler checks that in the two conversions
// below, but cannot follow a kind and its fields through one expression, hence the casts.
type Body = NonNullable<PeerFrame["body"]>;
type BodyFor<M> = M extends Message ? { $case: M["kind"]; value: M } : never;
type MessageFor<B> = B extends Body ? B["value"] & { kind: B["$case"]; from: NodeId; to: NodeId; term: number } : never;

export function toFrame(message: Message): PeerFrame {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion
  const body: Body = { $case: message.kind, value: message } as BodyFor<Message>;
  return { wallMs: 0, term: message.term, body, disk: undefined, stopping: false };
}

export function toMessage(body: Body, term: number, from: NodeId, to: NodeId): Message {
  // The spread comes last, because V8 builds an object that begins with one up to seven times more slowly.
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion
  return { kind: body.$case, from, to, term, ...body.value } as MessageFor<Body>;
}
