/** The local form of `BrokerApi`. It passes each call to the leader's service for it, if this node is the leader. */
import { checkInstance, checkName, type NodeReport, type NodeStatus, OrdoError } from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import type { LeaderServices } from "../leader-services.js";
import { notLeader } from "../leader/leadership.js";
import { readKey } from "../storage/key-history.js";
import { find, read } from "../storage/lookups.js";
import type { MessageReader } from "../storage/message-reader.js";
import type { LocalBrokerApi } from "./broker-api.js";

/** The node that the API serves. */
export interface ServingNode {
  readonly status: NodeStatus;
  readonly report: NodeReport;
  /** Null unless the node is serving as leader. */
  readonly leaderServices: LeaderServices | null;
  /** Null until the node has joined its broker group. */
  readonly reader: MessageReader | null;
}

type Fields = Readonly<Record<string, unknown>>;
type Handler<Request, Reply> = (services: LeaderServices, request: Request) => Promise<Reply> | Reply;
type Call<Request, Reply> = (request: Request) => Promise<Reply>;

export function createLocalBrokerApi(config: BrokerConfig, node: ServingNode): LocalBrokerApi {
  function leaderServices(): LeaderServices {
    if (node.leaderServices === null) throw notLeader();
    return node.leaderServices;
  }

  /** For an operation that answers only after a write of its own, which a deposed leader cannot commit. */
  function onLeader<Request extends Fields, Reply>(handle: Handler<Request, Reply>): Call<Request, Reply> {
    return async (request): Promise<Reply> => {
      checkNames(request);
      return handle(leaderServices(), request);
    };
  }

  /** For an operation that can answer without a write. The read barrier keeps a deposed leader from answering. */
  function afterReadBarrier<Request extends Fields, Reply>(handle: Handler<Request, Reply>): Call<Request, Reply> {
    return onLeader(async (services, request: Request) => {
      await services.leadership.readBarrier();
      services.leadership.assertActive();
      return handle(services, request);
    });
  }

  function forClients<Request extends Fields, Reply>(
    handle: (clients: LeaderServices["consume"]["clients"], request: Request) => Promise<Reply> | Reply,
  ): Call<Request, Reply> {
    return afterReadBarrier(async ({ consume: { clients } }, request: Request) => {
      await clients.admit();
      return handle(clients, request);
    });
  }

  /** A look-up may wait for its turn. If the index is rebuilt meanwhile, it sees too little, and the leadership ends. */
  function lookUpOnLeader<Request extends Fields, Reply>(
    handle: (reader: MessageReader, request: Request) => Promise<Reply>,
  ): Call<Request, Reply> {
    return afterReadBarrier(({ reader, leadership }, request: Request) =>
      handle(reader, request).finally(() => leadership.assertActive()),
    );
  }

  function onAnyReplica<Request extends Fields, Reply>(
    handle: (reader: MessageReader, request: Request) => Promise<Reply>,
  ): Call<Request, Reply> {
    const fromLeader = lookUpOnLeader(handle);
    return async (request): Promise<Reply> => {
      if (request.fromReplica !== true) return fromLeader(request);
      checkNames(request);
      if (!config.followerReads && config.mode !== "slave") {
        const problem = `${config.nodeId} of ${config.brokerName} does not have slaveReadEnable=true`;
        throw new OrdoError("FOLLOWER_READS_OFF", problem);
      }
      if (node.reader !== null) return handle(node.reader, request);
      throw new OrdoError("UNAVAILABLE", `${config.nodeId} has not joined its broker group yet`);
    };
  }

  return {
    brokerName: config.brokerName,
    getStatus: () => node.status,
    getReport: () => node.report,
    openProducer: async (options, listener) => leaderServices().produce.openProducer(options, listener),
    openConsumer: (consumer, listener) => leaderServices().consume.openConsumer(consumer, listener),
    decide: onLeader(({ scheduled }, request) => scheduled.decide(request)),
    findOriginals: afterReadBarrier(({ produce }, request) => produce.findOriginals(request)),
    checkEmit: afterReadBarrier(({ emit }, request) => emit.check(request.topic)),
    describeEmitTarget: afterReadBarrier(({ emit }, request) => emit.describe(request.topic)),
    forward: onLeader(({ emit }, request) => emit.receive(request)),
    awaitTopic: onLeader(({ consume }, request) => consume.awaitTopic(request)),
    getGroup: afterReadBarrier(({ consume }, request) => consume.getGroup(request)),
    receive: onLeader(({ consume }, request) => consume.receive(request)),
    updateInFlight: onLeader(({ consume }, request) => consume.updateInFlight(request)),
    deadLetterInFlight: onLeader(({ consume }, request) => consume.deadLetterInFlight(request)),
    heartbeat: forClients((clients, request) => clients.heartbeat(request)),
    leave: forClients((clients, request) => clients.leave(request)),
    getMembers: forClients((clients, request) => clients.members(request)),
    watchGroups: forClients((clients, request) => clients.watch.watch(request)),
    getOffset: forClients((clients, request) => clients.getOffset(request)),
    commitOffset: forClients((clients, request) => clients.commitOffset(request)),
    pull: forClients((clients, request) => clients.pull(request)),
    lockQueues: forClients((clients, request) => clients.lockQueues(request)),
    unlockQueues: forClients((clients, request) => clients.unlockQueues(request)),
    sendBack: forClients((clients, request) => clients.sendBack(request)),
    importProgress: forClients((clients, request) => clients.importProgress(request)),
    getTopic: afterReadBarrier(({ topics }, request) => topics.get(request.topic)),
    read: onAnyReplica(read),
    find: onAnyReplica(find),
    readKey: lookUpOnLeader(readKey),
    fetch: afterReadBarrier(({ fetches }, request) => fetches.fetch(request)),
    track: afterReadBarrier(({ consume }, request) => consume.track(request)),
    createTopic: onLeader(({ topics }, request) => topics.create(request)),
    updateTopic: afterReadBarrier(({ topics }, request) => topics.changes.update(request)),
    prepareTopic: afterReadBarrier(({ topics }, request) => topics.changes.prepare(request)),
    exchangeTopic: afterReadBarrier(({ topics }, request) => topics.changes.exchange.exchange(request)),
    checkFinished: afterReadBarrier(({ consume }, request) => consume.checkFinished(request)),
    forwardReset: afterReadBarrier(({ consume }, request) => consume.resets.acceptForwarded(request)),
    rewind: afterReadBarrier(({ consume }, request) => consume.resets.reset(request, true)),
    removeTopic: onLeader(({ topics }, request) => topics.remove(request)),
    listTopics: afterReadBarrier(({ topics }) => topics.list()),
    getTopicStatus: afterReadBarrier(({ topics }, request) => topics.status(request.topic)),
    listGroups: afterReadBarrier(({ reports }) => reports.groups()),
    getStats: afterReadBarrier(({ reports }, request) => reports.stats(request)),
    updateGroup: onLeader(({ consume }, request) => consume.updateGroup(request)),
    removeGroup: afterReadBarrier(({ consume }, request) => consume.removeGroup(request)),
    getProgress: afterReadBarrier(({ consume }, request) => consume.progress(request)),
    getConnections: afterReadBarrier(({ consume, produce }, { group }) => ({
      consumers: consume.connections(group),
      producers: produce.connections(group),
    })),
    reset: afterReadBarrier(({ consume }, request) => consume.resets.reset(request, false)),
    moveToDeadLetters: afterReadBarrier(({ consume }, request) => consume.moveToDeadLetters(request)),
    redriveDeadLetters: afterReadBarrier(({ consume }, request) => consume.redrive(request)),
    importDeadLetters: afterReadBarrier(({ consume }, request) => consume.importDeadLetters(request)),
    discardDeadLetters: afterReadBarrier(({ consume }, request) => consume.discardDeadLetters(request)),
    listUndecided: afterReadBarrier(({ scheduled }, request) => scheduled.undecided.list(request)),
    decideTransaction: afterReadBarrier(({ scheduled }, request) => scheduled.decideTransaction(request)),
    getRaftStatus: afterReadBarrier(({ members }) => members.report()),
    changeMember: afterReadBarrier(({ members }, request) => members.change(request)),
    transferLeader: afterReadBarrier(({ members }, request) => members.transferLeader(request)),
    setWritable: onLeader(({ brokerGroup }, request) => brokerGroup.setWritable(request)),
    changeNameServers: onLeader(({ brokerGroup }, request) => brokerGroup.changeNameServers(request)),
    readLog: afterReadBarrier(({ brokerGroup }, request) => brokerGroup.readLog(request)),
    readArchive: afterReadBarrier(({ brokerGroup }, request) => brokerGroup.readArchive(request)),
  };
}

/** Refuses an invalid name at once. A later error that quoted a very long one would not fit in a reply. */
function checkNames({ topic, group, instance }: Fields): void {
  if (typeof topic === "string" && topic !== "") checkName("topic", topic);
  if (typeof group === "string" && group !== "") checkName("group", group);
  if (typeof instance === "string" && instance !== "") checkInstance(instance);
}
