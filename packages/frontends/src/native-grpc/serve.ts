/** The front end for OrdoMQ's own gRPC protocol, which the SDK speaks. It maps each RPC to a call of the local API. */
import { forEachOperation, type LocalBrokerApi } from "@ordomq/broker";
import { BrokerDefinition, OperatorDefinition } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Router } from "@ordomq/transport";
import { ConsumerStream } from "./consumer-stream.js";
import { ProducerStream } from "./producer-stream.js";
import { checkHeader } from "./request-header.js";

/** Nothing is forwarded here: a node that does not lead answers NOT_LEADER, and the SDK finds the leader itself. */
export function serveNativeGrpc(router: Router, api: LocalBrokerApi, clock: Clock): void {
  const { getStatus, produce, consume } = BrokerDefinition.methods;
  router.unary(getStatus, api.getStatus);
  router.unary(OperatorDefinition.methods.inspect, ({ header }) => {
    checkHeader(header, api.brokerName);
    return api.getReport();
  });
  router.stream(produce, (stream) => new ProducerStream(stream, api, clock));
  router.stream(consume, (stream) => new ConsumerStream(stream, api, clock));
  forEachOperation(api, (method, operation) =>
    router.unary(method, (request) => {
      checkHeader(request.header, api.brokerName);
      return operation(request, Infinity);
    }),
  );
}
