/** This module maps the methods of OrdoMQ's services to gRPC paths and codecs, for both clients and servers. */
import {
  BrokerDefinition,
  type Codec,
  encode,
  GateDefinition,
  LIMITS,
  NameServerDefinition,
  OperatorDefinition,
  PeerDefinition,
} from "@ordomq/protocol";

export const COMMON_OPTIONS = {
  "grpc.max_receive_message_length": LIMITS.frameBytes,
  "grpc.enable_channelz": 0,
} as const;

export const SERVICES = [BrokerDefinition, GateDefinition, NameServerDefinition, OperatorDefinition, PeerDefinition];

const PATHS = new Map<object, string>(
  SERVICES.flatMap(({ fullName, methods }) =>
    Object.values<{ name: string }>(methods).map((method) => [method, `/${fullName}/${method.name}`] as const),
  ),
);

export function pathOf(method: { readonly name: string }): string {
  const path = PATHS.get(method);
  if (path === undefined) throw new Error(`${method.name} belongs to no service`);
  return path;
}

export function serializer<T>(codec: Codec<T>): (message: T) => Buffer {
  return (message: T): Buffer => encode(codec, message);
}

export function deserializer<T>(codec: Codec<T>): (bytes: Buffer) => T {
  return (bytes: Buffer): T => codec.decode(bytes);
}
