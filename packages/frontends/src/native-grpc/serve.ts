/** The front end for OrdoMQ's own gRPC protocol, which the SDK speaks. It maps each RPC to a call of the local API. */
import type { LocalBrokerApi, Operation } from "@ordomq/broker";
import { BrokerDefinition, OperatorDefinition, type RequestHeader } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Method, Router } from "@ordomq/transport";
import { ConsumerStream } from "./consumer-stream.js";
import { ProducerStream } from "./producer-stream.js";
import { checkHeader } from "./request-header.js";

/** Nothing is forwarded here: a node that does not lead answers NOT_LEADER, and the SDK finds the leader itself. */
export function serveNativeGrpc(router: Router, api: LocalBrokerApi, clock: Clock): void {
  const [broker, operator] = [BrokerDefinition.methods, OperatorDefinition.methods];
  const unary = <Request extends { header: RequestHeader | undefined }, Reply>(
    method: Method<Request, Reply>,
    operation: NoInfer<Operation<Request, Reply>>,
  ): void =>
    router.unary(method, (request) => {
      checkHeader(request.header, api.brokerName);
      return operation(request, Infinity);
    });

  router.unary(broker.getStatus, api.getStatus);
  router.stream(broker.produce, (stream) => new ProducerStream(stream, api, clock));
  router.stream(broker.consume, (stream) => new ConsumerStream(stream, api, clock));
  unary(broker.decide, api.decide);
  unary(broker.findOriginals, api.findOriginals);
  unary(broker.awaitTopic, api.awaitTopic);
  unary(broker.getGroup, api.getGroup);
  unary(broker.borrow, api.receive);
  unary(broker.settle, api.updateInFlight);
  unary(broker.bury, api.deadLetterInFlight);
  unary(broker.getTopic, api.getTopic);
  unary(broker.read, api.read);
  unary(broker.find, api.find);
  unary(broker.createTopic, api.createTopic);
  unary(broker.updateGroup, api.updateGroup);
  unary(broker.getProgress, api.getProgress);
  unary(broker.getConnections, api.getConnections);
  unary(broker.reset, api.reset);
  unary(broker.moveToDeadLetters, api.moveToDeadLetters);
  unary(broker.redriveDeadLetters, api.redriveDeadLetters);
  unary(broker.listUndecided, api.listUndecided);
  unary(broker.decideTransaction, api.decideTransaction);

  unary(operator.inspect, () => Promise.resolve(api.getReport()));
  unary(operator.track, api.track);
  unary(operator.updateTopic, api.updateTopic);
  unary(operator.removeTopic, api.removeTopic);
  unary(operator.listTopics, api.listTopics);
  unary(operator.getTopicStatus, api.getTopicStatus);
  unary(operator.removeGroup, api.removeGroup);
  unary(operator.getRaftStatus, api.getRaftStatus);
  unary(operator.changeMember, api.changeMember);
  unary(operator.transferLeader, api.transferLeader);
  unary(operator.setWritable, api.setWritable);
  unary(operator.changeNameServers, api.changeNameServers);
  unary(operator.readLog, api.readLog);
}
