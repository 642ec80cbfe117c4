import {
  BrokerDefinition,
  type NodeReport,
  type NodeStatus,
  OperatorDefinition,
  OrdoError,
  type RequestHeader,
} from "@ordomq/protocol";
import type { Method, Router } from "@ordomq/transport";
import { changeNameServers, setWritable } from "../admin/broker-group-settings.js";
import { changeMember, raftReport, transferLeader } from "../admin/members.js";
import { readLog } from "../admin/read-log.js";
import { createTopic, getTopic, listTopics, removeTopic, topicStatus, updateTopic } from "../admin/topics.js";
import { ConsumerStream } from "../consume/consumer-stream.js";
import type { LeaderServices } from "../leader-services.js";
import type { NodeContext } from "../node-context.js";
import { findOriginals } from "../produce/deduplicate.js";
import { ProducerStream } from "../produce/producer-stream.js";
import { decide, decideTransaction } from "../scheduled/decide.js";
import { listUndecided } from "../scheduled/undecided.js";
import { find, read } from "../storage/lookups.js";
import type { MessageReader } from "../storage/message-reader.js";
import { checkHeader, checkNames } from "./checks.js";
import { notLeader } from "./leadership.js";

export interface ServingNode {
  readonly status: NodeStatus;
  readonly report: NodeReport;
  readonly leaderServices: LeaderServices | null;
  /** Null until the node has joined its group. */
  readonly reader: MessageReader | null;
}

export function serveClients(router: Router, { config }: NodeContext, node: ServingNode): void {
  const { methods } = BrokerDefinition;
  const leaderServices = (): LeaderServices => {
    if (node.leaderServices === null) throw notLeader();
    return node.leaderServices;
  };
  const asLeader = <Request extends { header: RequestHeader | undefined }, Reply>(
    method: Method<Request, Reply>,
    handle: (leaderServices: LeaderServices, request: Request) => Promise<Reply>,
  ): void =>
    router.unary(method, (request) => {
      checkHeader(request.header, config);
      checkNames(request);
      return handle(leaderServices(), request);
    });

  router.unary(methods.getStatus, () => node.status);
  router.stream(methods.produce, (stream) => {
    const producer = new ProducerStream(leaderServices(), stream);
    leaderServices().checkTargets.restrictTopics(producer, (topic) => stream.mayPublish?.(topic) ?? true);
    return producer;
  });
  router.stream(methods.consume, (stream) => new ConsumerStream(leaderServices(), leaderServices().consume, stream));
  asLeader(methods.getTopic, upToDate(getTopic));
  asLeader(methods.createTopic, createTopic);
  asLeader(methods.awaitTopic, ({ consume }, request) => consume.awaitTopic(request));
  asLeader(methods.decide, decide);
  asLeader(methods.findOriginals, upToDate(findOriginals));
  asLeader(methods.listUndecided, upToDate(listUndecided));
  asLeader(methods.decideTransaction, upToDate(decideTransaction));
  asLeader(methods.updateGroup, ({ consume }, request) => consume.updateGroup(request));
  asLeader(
    methods.getProgress,
    upToDate(({ consume }, request) => consume.progress(request)),
  );
  asLeader(
    methods.reset,
    upToDate(({ consume }, request) => consume.reset(request)),
  );
  asLeader(
    methods.moveToDeadLetters,
    upToDate(({ consume }, request) => consume.moveToDeadLetters(request)),
  );
  asLeader(
    methods.redriveDeadLetters,
    upToDate(({ consume }, request) => consume.redrive(request)),
  );
  asLeader(
    methods.getGroup,
    upToDate(({ consume }, request) => consume.getGroup(request)),
  );
  asLeader(methods.borrow, ({ consume }, request) => consume.receive(request));
  asLeader(methods.settle, ({ consume }, request) => consume.updateInFlight(request));
  asLeader(methods.bury, ({ consume }, request) => consume.deadLetterInFlight(request));
  asLeader(
    methods.getConnections,
    upToDate(({ consume, producers }, { group }) => ({
      consumers: consume.connections(group),
      producers: producers.connections(group),
    })),
  );
  const asAnyReplica = <Request extends { header: RequestHeader | undefined; fromReplica: boolean }, Reply>(
    method: Method<Request, Reply>,
    handle: (reader: MessageReader, request: Request) => Promise<Reply>,
  ): void =>
    router.unary(method, (request) => {
      checkHeader(request.header, config);
      checkNames(request);
      if (!request.fromReplica) return upToDate(({ reader }) => handle(reader, request))(leaderServices(), request);
      if (!config.followerReads && config.mode !== "slave") {
        const problem = `${config.nodeId} of ${config.brokerName} does not have slaveReadEnable=true`;
        throw new OrdoError("FOLLOWER_READS_OFF", problem);
      }
      if (node.reader === null) throw new OrdoError("UNAVAILABLE", `${config.nodeId} has not joined its group yet`);
      return handle(node.reader, request);
    });
  asAnyReplica(methods.read, read);
  asAnyReplica(methods.find, find);

  const operator = OperatorDefinition.methods;
  router.unary(operator.inspect, ({ header }) => {
    checkHeader(header, config);
    return node.report;
  });
  asLeader(operator.getRaftStatus, upToDate(raftReport));
  asLeader(operator.changeMember, upToDate(changeMember));
  asLeader(operator.transferLeader, upToDate(transferLeader));
  asLeader(operator.listTopics, upToDate(listTopics));
  asLeader(operator.getTopicStatus, upToDate(topicStatus));
  asLeader(
    operator.track,
    upToDate(({ consume }, request) => consume.track(request)),
  );
  asLeader(operator.updateTopic, upToDate(updateTopic));
  asLeader(operator.removeTopic, removeTopic);
  asLeader(
    operator.removeGroup,
    upToDate(({ consume }, request) => consume.removeGroup(request)),
  );
  asLeader(operator.setWritable, setWritable);
  asLeader(operator.changeNameServers, changeNameServers);
  asLeader(operator.readLog, upToDate(readLog));
}

/** For a call that can answer without a write, which a deposed leader must not do. */
function upToDate<Request, Reply>(
  handle: (leaderServices: LeaderServices, request: Request) => Promise<Reply> | Reply,
): (leaderServices: LeaderServices, request: Request) => Promise<Reply> {
  return async (leaderServices, request): Promise<Reply> => {
    await leaderServices.leadership.readBarrier();
    leaderServices.leadership.assertActive();
    return handle(leaderServices, request);
  };
}
