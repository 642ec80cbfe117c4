/** This module lists the permissions that each gRPC method requires. A method without a rule here cannot be served. */
import {
  BrokerDefinition,
  checkRequestItems,
  type Method,
  NameServerDefinition,
  OperatorDefinition,
  PeerDefinition,
  type ProduceReply,
  type ProduceRequest,
  type ProduceResult,
} from "@ordomq/protocol";
import type { Pass } from "./gate.js";
import { ACCOUNT, ADMIN, groupNeed, type Need, NODE, SENDER, topicNeed } from "./needs.js";

export interface Rule<Request, Reply> {
  /** The permission that is checked before any request is inspected. */
  readonly entry: Need;
  /** The permissions that one request needs. A stream ends when its caller loses those of its first request. */
  needs?(request: Request): Need[];
  /** Reduces a request to what the caller may do. On a stream, `sendReply` can reject the rest at once. */
  narrow?(request: Request, pass: Pass, answer: (reply: Reply) => void): Request;
  /** Reduces a stream's reply to what the caller may see. */
  censor?(reply: Reply, pass: Pass): Reply;
}

type Entry = readonly [object, Rule<unknown, unknown>];

function rule<Request, Reply>(method: Method<Request, Reply>, what: Partial<Rule<Request, Reply>>): Entry {
  return [method, { entry: ACCOUNT, ...what }];
}

function only(entry: Need, methods: readonly object[]): Entry[] {
  return methods.map((method) => [method, { entry }]);
}

const uses = ({ topic }: { topic: string }): Need[] => [topicNeed(topic, "PUB", "SUB")];
const sends = ({ topic }: { topic: string }): Need[] => [topicNeed(topic, "PUB")];
const reads = ({ topic }: { topic: string }): Need[] => [topicNeed(topic, "SUB")];
const belongs = ({ group }: { group: string }): Need[] => [groupNeed(group, "SUB")];
const consumes = (request: { topic: string; group: string }): Need[] => [...reads(request), ...belongs(request)];

/**
 * Each batch is rejected separately, so that the producer's other topics continue. A fence stores nothing, so it is
 * always allowed.
 */
const PRODUCE: Rule<ProduceRequest, ProduceReply> = {
  entry: SENDER,
  needs: ({ hello }): Need[] =>
    hello?.relays === true ? [NODE] : hello?.answersChecks === true ? [groupNeed(hello.group, "PUB", "SUB")] : [],
  narrow(request, pass, answer): ProduceRequest {
    // The count is checked here because a rejection is far larger than an empty batch, and the handler never sees the
    // batches that are rejected here.
    checkRequestItems(request);
    const results: ProduceResult[] = [];
    const batches = request.batches.filter(({ requestId, lane }) => {
      const refusal = pass.objection([topicNeed(lane?.topic ?? "", "PUB")]);
      if (refusal !== null) results.push({ requestId, refusal, stored: [], staleLayout: false });
      return refusal === null;
    });
    if (results.length > 0) answer({ welcome: undefined, results, checks: [], pong: false });
    return { ...request, batches };
  },
  censor: (reply, pass): ProduceReply => ({
    ...reply,
    checks: reply.checks.filter(({ topic }) => pass.allows(topicNeed(topic, "PUB"))),
  }),
};

const broker = BrokerDefinition.methods;
const nameServer = NameServerDefinition.methods;

const RULES = new Map<object, Rule<unknown, unknown>>([
  ...only(ACCOUNT, [broker.getStatus, nameServer.getCluster]),
  rule(nameServer.getRoute, { needs: uses }),
  rule(broker.getTopic, { needs: uses }),
  rule(broker.createTopic, {
    needs: ({ topic }) => [topicNeed(topic?.name ?? "", "PUB")],
    narrow: (request, pass) => (pass.allows(ADMIN) ? request : { ...request, onDemand: true }),
  }),
  rule(broker.produce, PRODUCE),
  rule(broker.decide, { needs: sends }),
  rule(broker.findOriginals, { needs: sends }),
  rule(broker.read, { needs: reads }),
  rule(broker.find, { needs: reads }),
  rule(broker.consume, { needs: ({ hello }) => (hello === undefined ? [] : consumes(hello)) }),
  rule(broker.awaitTopic, { needs: consumes }),
  rule(broker.borrow, { needs: consumes }),
  rule(broker.settle, { needs: consumes }),
  rule(broker.bury, { needs: consumes }),
  rule(broker.reset, { needs: (request) => (request.consumerId === "" ? [ADMIN] : consumes(request)) }),
  rule(broker.getProgress, { needs: belongs }),
  rule(broker.getGroup, { needs: belongs }),
  ...only(ADMIN, [broker.getConnections, broker.updateGroup, broker.moveToDeadLetters, broker.redriveDeadLetters]),
  ...only(ADMIN, [broker.listUndecided, broker.decideTransaction]),
  ...only(ADMIN, Object.values(OperatorDefinition.methods)),
  ...only(NODE, [nameServer.register, ...Object.values(PeerDefinition.methods)]),
]);

export function ruleOf<Request, Reply>(method: Method<Request, Reply>): Rule<Request, Reply> {
  const found = RULES.get(method);
  if (found === undefined) throw new Error(`${method.name} has no access rule`);
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- `rule` has paired each method with its own types.
  return found as Rule<Request, Reply>;
}
