/** This module lists the permissions that each gRPC method requires. A method without a rule here cannot be served. */
import {
  BrokerDefinition,
  checkRequestItems,
  NameServerDefinition,
  OperatorDefinition,
  PeerDefinition,
  type ProduceReply,
  type ProduceRequest,
  type ProduceResult,
  RelayDefinition,
  unpackBatches,
} from "@ordomq/protocol";
import type { Method } from "@ordomq/transport";
import type { Principal } from "./authorizer.js";
import { ACCOUNT, ADMIN, groupPermission, NODE, type Permission, SENDER, topicPermission } from "./permissions.js";

export interface MethodRule<Request, Reply> {
  /** The permission that is checked before any request is inspected. */
  readonly baseline: Permission;
  /**
   * The permissions that one request needs. A stream ends when its caller loses the permissions that its first request
   * needed.
   */
  permissions?(request: Request): Permission[];
  /** Reduces a request to what the caller may do. On a stream, `sendReply` can reject the rest at once. */
  restrictRequest?(request: Request, principal: Principal, sendReply: (reply: Reply) => void): Request;
  /** Reduces a stream's reply to what the caller may see. */
  filterReply?(reply: Reply, principal: Principal): Reply;
}

type RuleEntry = readonly [object, MethodRule<unknown, unknown>];

function rule<Request, Reply>(
  method: Method<Request, Reply>,
  overrides: Partial<MethodRule<Request, Reply>>,
): RuleEntry {
  return [method, { baseline: ACCOUNT, ...overrides }];
}

function requiring(baseline: Permission, methods: readonly object[]): RuleEntry[] {
  return methods.map((method) => [method, { baseline }]);
}

const topicPubOrSub = ({ topic }: { topic: string }): Permission[] => [topicPermission(topic, "PUB", "SUB")];
const topicPub = ({ topic }: { topic: string }): Permission[] => [topicPermission(topic, "PUB")];
const topicSub = ({ topic }: { topic: string }): Permission[] => [topicPermission(topic, "SUB")];
const groupSub = ({ group }: { group: string }): Permission[] => [groupPermission(group, "SUB")];
const topicAndGroupSub = (request: { topic: string; group: string }): Permission[] => [
  ...topicSub(request),
  ...groupSub(request),
];

/**
 * Each batch is rejected separately, so that the producer's other topics continue. A request to fence earlier sends
 * stores no message, so it is always allowed.
 */
const PRODUCE: MethodRule<ProduceRequest, ProduceReply> = {
  baseline: SENDER,
  permissions: ({ hello }): Permission[] =>
    hello?.forwards === true
      ? [NODE]
      : hello?.answersChecks === true
        ? [groupPermission(hello.group, "PUB", "SUB")]
        : [],
  restrictRequest(request, principal, sendReply): ProduceRequest {
    // The number of batches is checked here because a rejection is far larger than an empty batch, and the handler
    // never sees the batches that are rejected here.
    checkRequestItems(request);
    const { packed } = request;
    // Packed batches stay packed unless one of them must be rejected.
    const unpacks = packed?.queueMaps.some(({ topic }) => !principal.allows(topicPermission(topic, "PUB"))) === true;
    const results: ProduceResult[] = [];
    const batches = (unpacks ? [...unpackBatches(packed), ...request.batches] : request.batches).filter(
      ({ requestId, queue }) => {
        const refusal = principal.denial([topicPermission(queue?.topic ?? "", "PUB")]);
        if (refusal !== null) results.push({ requestId, refusal, stored: [], staleQueueMap: false });
        return refusal === null;
      },
    );
    if (results.length > 0) sendReply({ welcome: undefined, results, checks: [], pong: false });
    return { ...request, batches, packed: unpacks ? undefined : packed };
  },
  filterReply: (reply, principal): ProduceReply => ({
    ...reply,
    checks: reply.checks.filter(({ topic }) => principal.allows(topicPermission(topic, "PUB"))),
  }),
};

const broker = BrokerDefinition.methods;
const operator = OperatorDefinition.methods;
const nameServer = NameServerDefinition.methods;

const RULES = new Map<object, MethodRule<unknown, unknown>>([
  ...requiring(ACCOUNT, [broker.getStatus, nameServer.getCluster]),
  rule(nameServer.getRoute, { permissions: topicPubOrSub }),
  rule(broker.getTopic, { permissions: topicPubOrSub }),
  rule(broker.createTopic, {
    permissions: ({ topic }) => [topicPermission(topic?.name ?? "", "PUB")],
    restrictRequest: (request, principal) => (principal.allows(ADMIN) ? request : { ...request, onDemand: true }),
  }),
  rule(broker.produce, PRODUCE),
  rule(broker.decide, { permissions: topicPub }),
  rule(broker.findOriginals, { permissions: topicPub }),
  rule(broker.read, { permissions: topicSub }),
  rule(broker.find, { permissions: topicSub }),
  rule(broker.readKey, { permissions: topicSub }),
  rule(broker.fetch, { permissions: topicSub }),
  rule(broker.consume, { permissions: ({ hello }) => (hello === undefined ? [] : topicAndGroupSub(hello)) }),
  rule(broker.checkEmit, { permissions: topicPub }),
  ...requiring(NODE, [broker.describeEmitTarget, broker.forward]),
  rule(broker.awaitTopic, { permissions: topicAndGroupSub }),
  rule(broker.borrow, { permissions: topicAndGroupSub }),
  rule(broker.settle, { permissions: topicAndGroupSub }),
  rule(broker.bury, { permissions: topicAndGroupSub }),
  rule(broker.reset, { permissions: (request) => (request.consumerId === "" ? [ADMIN] : topicAndGroupSub(request)) }),
  rule(broker.getProgress, { permissions: groupSub }),
  rule(broker.getGroup, { permissions: groupSub }),
  ...requiring(ADMIN, [broker.getConnections, broker.updateGroup, broker.moveToDeadLetters, broker.redriveDeadLetters]),
  ...requiring(ADMIN, [broker.importDeadLetters]),
  ...requiring(ADMIN, [broker.discardDeadLetters, broker.listUndecided, broker.decideTransaction]),
  // A front end vouches for the client and the connection that these name, so only nodes may call them.
  ...requiring(NODE, [broker.heartbeat, broker.leave, broker.watchGroups, broker.commitOffset, broker.pull]),
  ...requiring(NODE, [broker.lockQueues, broker.unlockQueues, broker.sendBack]),
  ...requiring(ADMIN, [broker.getMembers, broker.getOffset, broker.importProgress]),
  ...requiring(ADMIN, Object.values(operator)),
  ...requiring(NODE, [operator.prepareTopic, operator.exchangeTopic, operator.checkFinished, operator.forwardReset]),
  ...requiring(NODE, [nameServer.register, ...Object.values(PeerDefinition.methods)]),
  ...requiring(NODE, Object.values(RelayDefinition.methods)),
]);

export function ruleOf<Request, Reply>(method: Method<Request, Reply>): MethodRule<Request, Reply> {
  const found = RULES.get(method);
  if (found === undefined) throw new Error(`${method.name} has no access rule`);
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- `rule` has paired each method with its own types.
  return found as MethodRule<Request, Reply>;
}
