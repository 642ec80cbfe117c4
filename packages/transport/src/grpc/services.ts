/** This module maps the methods of OrdoMQ's services to gRPC paths and codecs, for both clients and servers. */
import type { MethodDefinition } from "@grpc/grpc-js";
import {
  BrokerDefinition,
  decode,
  encodeChunks,
  GateDefinition,
  LIMITS,
  NameServerDefinition,
  OperatorDefinition,
  PeerDefinition,
  RelayDefinition,
} from "@ordomq/protocol";
import type { Method } from "../network.js";
import { asSerialized } from "./grpc-js-internals.js";

export const COMMON_OPTIONS = {
  "grpc.max_receive_message_length": LIMITS.frameBytes,
  "grpc.enable_channelz": 0,
} as const;

export const SERVICES = [
  BrokerDefinition,
  GateDefinition,
  NameServerDefinition,
  OperatorDefinition,
  PeerDefinition,
  RelayDefinition,
];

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

/** Describes a method in the form that grpc-js takes. */
export function definitionOf<Request, Reply>(
  method: Method<Request, Reply>,
  kind: "unary" | "bidi",
): MethodDefinition<Request, Reply> {
  const { requestType, responseType } = method;
  return {
    path: pathOf(method),
    requestStream: kind === "bidi",
    responseStream: kind === "bidi",
    requestSerialize: (request): Buffer => asSerialized(encodeChunks(requestType, request)),
    requestDeserialize: (bytes): Request => requestType.decode(bytes),
    responseSerialize: (reply): Buffer => asSerialized(encodeChunks(responseType, reply)),
    responseDeserialize: (bytes): Reply => decode(responseType, bytes),
  };
}
