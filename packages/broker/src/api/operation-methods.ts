/** Pairs each operation of the broker API with the method of the native protocol that carries it. */
import { BrokerDefinition, OperatorDefinition, type RequestHeader } from "@ordomq/protocol";
import type { Method } from "@ordomq/transport";
import type { BrokerApi } from "./broker-api.js";

type Operations = Omit<BrokerApi, "openProducer">;
type Call<Body, Reply> = (request: Body, deadlineAtMs: number) => Promise<Reply>;

/** Builds an operation from its RPC method and from a function that picks the same operation out of another API. */
export type OperationMapper = <Body, Reply>(
  method: Method<NoInfer<Body> & { header: RequestHeader | undefined }, NoInfer<Reply>>,
  operationOf: (api: BrokerApi) => Call<Body, Reply>,
) => Call<Body, Reply>;

/** Calls `map` for each operation. The compiler finds one that is missing here, or is paired with a wrong type. */
export function mapOperations(map: OperationMapper): Operations {
  const [broker, operator] = [BrokerDefinition.methods, OperatorDefinition.methods];
  return {
    decide: map(broker.decide, (api) => api.decide),
    findOriginals: map(broker.findOriginals, (api) => api.findOriginals),
    checkEmit: map(broker.checkEmit, (api) => api.checkEmit),
    describeEmitTarget: map(broker.describeEmitTarget, (api) => api.describeEmitTarget),
    forward: map(broker.forward, (api) => api.forward),
    awaitTopic: map(broker.awaitTopic, (api) => api.awaitTopic),
    getGroup: map(broker.getGroup, (api) => api.getGroup),
    receive: map(broker.borrow, (api) => api.receive),
    updateInFlight: map(broker.settle, (api) => api.updateInFlight),
    deadLetterInFlight: map(broker.bury, (api) => api.deadLetterInFlight),
    heartbeat: map(broker.heartbeat, (api) => api.heartbeat),
    leave: map(broker.leave, (api) => api.leave),
    getMembers: map(broker.getMembers, (api) => api.getMembers),
    watchGroups: map(broker.watchGroups, (api) => api.watchGroups),
    getOffset: map(broker.getOffset, (api) => api.getOffset),
    commitOffset: map(broker.commitOffset, (api) => api.commitOffset),
    pull: map(broker.pull, (api) => api.pull),
    lockQueues: map(broker.lockQueues, (api) => api.lockQueues),
    unlockQueues: map(broker.unlockQueues, (api) => api.unlockQueues),
    sendBack: map(broker.sendBack, (api) => api.sendBack),
    importProgress: map(broker.importProgress, (api) => api.importProgress),
    getTopic: map(broker.getTopic, (api) => api.getTopic),
    read: map(broker.read, (api) => api.read),
    find: map(broker.find, (api) => api.find),
    readKey: map(broker.readKey, (api) => api.readKey),
    fetch: map(broker.fetch, (api) => api.fetch),
    createTopic: map(broker.createTopic, (api) => api.createTopic),
    updateGroup: map(broker.updateGroup, (api) => api.updateGroup),
    getProgress: map(broker.getProgress, (api) => api.getProgress),
    getConnections: map(broker.getConnections, (api) => api.getConnections),
    reset: map(broker.reset, (api) => api.reset),
    moveToDeadLetters: map(broker.moveToDeadLetters, (api) => api.moveToDeadLetters),
    redriveDeadLetters: map(broker.redriveDeadLetters, (api) => api.redriveDeadLetters),
    importDeadLetters: map(broker.importDeadLetters, (api) => api.importDeadLetters),
    discardDeadLetters: map(broker.discardDeadLetters, (api) => api.discardDeadLetters),
    listUndecided: map(broker.listUndecided, (api) => api.listUndecided),
    decideTransaction: map(broker.decideTransaction, (api) => api.decideTransaction),
    track: map(operator.track, (api) => api.track),
    updateTopic: map(operator.updateTopic, (api) => api.updateTopic),
    prepareTopic: map(operator.prepareTopic, (api) => api.prepareTopic),
    exchangeTopic: map(operator.exchangeTopic, (api) => api.exchangeTopic),
    checkFinished: map(operator.checkFinished, (api) => api.checkFinished),
    forwardReset: map(operator.forwardReset, (api) => api.forwardReset),
    rewind: map(operator.rewind, (api) => api.rewind),
    removeTopic: map(operator.removeTopic, (api) => api.removeTopic),
    listTopics: map(operator.listTopics, (api) => api.listTopics),
    getTopicStatus: map(operator.getTopicStatus, (api) => api.getTopicStatus),
    listGroups: map(operator.listGroups, (api) => api.listGroups),
    getStats: map(operator.getStats, (api) => api.getStats),
    removeGroup: map(operator.removeGroup, (api) => api.removeGroup),
    getRaftStatus: map(operator.getRaftStatus, (api) => api.getRaftStatus),
    changeMember: map(operator.changeMember, (api) => api.changeMember),
    transferLeader: map(operator.transferLeader, (api) => api.transferLeader),
    setWritable: map(operator.setWritable, (api) => api.setWritable),
    changeNameServers: map(operator.changeNameServers, (api) => api.changeNameServers),
    readLog: map(operator.readLog, (api) => api.readLog),
    readArchive: map(operator.readArchive, (api) => api.readArchive),
  };
}

/** Calls `visit` for each operation of `api`, in order to serve it under its method. */
export function forEachOperation(
  api: BrokerApi,
  visit: <Body, Reply>(
    method: Method<Body & { header: RequestHeader | undefined }, Reply>,
    operation: Call<Body, Reply>,
  ) => void,
): void {
  mapOperations((method, operationOf) => {
    const operation = operationOf(api);
    visit(method, operation);
    return operation;
  });
}
