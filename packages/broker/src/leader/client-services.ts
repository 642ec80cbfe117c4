import {
  BrokerDefinition,
  type Greeting,
  type Method,
  type NodeStatus,
  OrdoError,
  type Router,
} from "@ordomq/protocol";
import type { Context } from "../context.js";
import { ConsumerStream } from "../delivery/consumer-stream.js";
import { deadLetterOnRequest, redrive } from "../delivery/dead-letters.js";
import { reset, updateGroup } from "../delivery/group-admin.js";
import { reportProgress } from "../delivery/progress-report.js";
import { awaitTopic } from "../delivery/subscribe.js";
import { decide } from "../held/decide.js";
import { find, read } from "../reading/look-ups.js";
import type { QueueReader } from "../reading/queue-reader.js";
import { checkGreeting } from "./checks.js";
import type { Office } from "./office.js";
import { ProducerStream } from "./producer-stream.js";
import { notLeader } from "./tenure.js";
import { createTopic, getTopic } from "./topic-admin.js";

export interface ServingNode {
  readonly status: NodeStatus;
  readonly office: Office | null;
  /** Null until the node has joined its group. */
  readonly reader: QueueReader | null;
}

export function serveClients(router: Router, { config }: Context, node: ServingNode): void {
  const { methods } = BrokerDefinition;
  const office = (): Office => {
    if (node.office === null) throw notLeader();
    return node.office;
  };
  const asLeader = <Request extends { greeting: Greeting | undefined }, Reply>(
    method: Method<Request, Reply>,
    handle: (office: Office, request: Request) => Promise<Reply>,
  ): void =>
    router.unary(method, (request) => {
      checkGreeting(request.greeting, config);
      return handle(office(), request);
    });

  router.unary(methods.getStatus, () => node.status);
  router.stream(methods.produce, (stream) => new ProducerStream(office(), stream));
  router.stream(methods.consume, (stream) => new ConsumerStream(office(), stream));
  asLeader(methods.getTopic, upToDate(getTopic));
  asLeader(methods.createTopic, createTopic);
  asLeader(methods.awaitTopic, awaitTopic);
  asLeader(methods.decide, decide);
  asLeader(methods.find, upToDate(find));
  asLeader(methods.updateGroup, updateGroup);
  asLeader(methods.getProgress, upToDate(reportProgress));
  asLeader(methods.reset, upToDate(reset));
  asLeader(methods.moveToDeadLetters, upToDate(deadLetterOnRequest));
  asLeader(methods.redriveDeadLetters, upToDate(redrive));
  asLeader(
    methods.getConnections,
    upToDate(({ dispatcher, producers }, { group }) => ({
      consumers: dispatcher.connections(group),
      producers: producers.connections(group),
    })),
  );
  router.unary(methods.read, async (request) => {
    checkGreeting(request.greeting, config);
    if (!request.fromReplica) return upToDate(({ reader }) => read(reader, request))(office(), request);
    if (!config.followerReads) {
      throw new OrdoError(
        "FOLLOWER_READS_OFF",
        `${config.nodeId} of ${config.brokerName} does not have slaveReadEnable=true`,
      );
    }
    if (node.reader === null) throw new OrdoError("UNAVAILABLE", `${config.nodeId} has not joined its group yet`);
    return read(node.reader, request);
  });
}

/** For a call that can answer without a write, which a deposed leader must not do. */
function upToDate<Request, Reply>(
  handle: (office: Office, request: Request) => Promise<Reply> | Reply,
): (office: Office, request: Request) => Promise<Reply> {
  return async (office, request): Promise<Reply> => {
    await office.tenure.catchUp();
    office.tenure.check();
    return handle(office, request);
  };
}
