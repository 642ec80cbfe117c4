/** Builds a valid request for every RPC, as the starting point for tests that mutate requests or exceed limits. */
import { gzipSync } from "node:zlib";
import { BatchPacker, encodeRecord, LOG_FORMAT, planTopic, PROTOCOL_VERSION, versionOf } from "@ordomq/protocol";
import { named, rawMessage, rawReceive } from "./rocketmq.js";

export const header = { protocolVersion: PROTOCOL_VERSION, brokerName: "shop" };
export const topicOf = (name, brokerName = "shop") => ({
  ...planTopic(name, "normal", [{ brokerName, queues: 2 }]),
  open: true,
});
export const recordOf = (messageId, more = {}) =>
  encodeRecord({ messageId, tag: "t", keys: ["k"], properties: { n: "1" }, bornAtMs: 1, ...more }, "body");

export function batchOf(queueId, firstSequence, records, more = {}) {
  const queue = { topic: "fuzz", queueMapId: topicOf("fuzz").queueMapId, queueId };
  const numbers = { requestId: firstSequence, firstSequence, count: records.length, resolvedBelow: 0 };
  return { queue, ...numbers, records: Buffer.concat(records), delays: [], half: false, ...more };
}

export const producerHello = {
  header,
  sessionId: "",
  group: "makers",
  instance: "here",
  answersChecks: true,
  forwards: false,
};

export const consumerHello = {
  header,
  group: "readers",
  topic: "fuzz",
  consumerId: "me",
  start: { at: { $case: "edge", value: "first" } },
  options: { ordering: "by_key", sharing: "balanced", filter: { tags: "", sql: "n > 0" } },
  instance: "",
  queueIds: [],
  maxRetries: 1,
  prefetch: 8,
  offsetsOnly: false,
};

/**
 * The frames of one call, by the name of its method. A method that is not listed gets the fields that most have.
 * `address` is a port that the test holds, and `serial` makes names that no earlier call has used.
 */
export function validFrames(method, { address, leaderId, serial }) {
  const { usual, special } =
    method.service === "MessagingService" ? rocketMqFields(serial) : ourFields(address, leaderId, serial);
  return [special[method.name] ?? {}].flat().map((fields) => ({ ...usual, ...fields }));
}

function ourFields(address, leaderId, serial) {
  const place = { queueId: 0, offset: serial % 4 };
  const first = { at: { $case: "edge", value: "first" } };
  const [delayed, half] = [`delayed-${serial % 40}`, `half-${serial % 40}`];
  const assignment = { queueId: 0, epoch: 1 };
  const failure = { ...assignment, keyHash: 1, delayMs: 1, reason: "no" };
  const peer = {
    ...header,
    logFormat: LOG_FORMAT,
    groupName: "shop",
    from: "spare",
    to: leaderId,
    storeId: "s",
    clientAddress: address,
    peerAddress: address,
  };
  const after = (value) => ({ by: { $case: "afterMs", value } });
  const batches = [
    batchOf(0, 0, [recordOf(`a-${serial}`, { orderKey: "o" }), recordOf(`b-${serial}`, { dedupKey: "d" })]),
    batchOf(1, 0, [recordOf(`c-${serial}`), recordOf(delayed)], { delays: [after(1), after(60_000)] }),
    batchOf(1, 2, [recordOf(half)], { half: true }),
  ];
  const packer = new BatchPacker();
  for (const firstSequence of [5, 6]) {
    const parts = [recordOf(`p${firstSequence}-${serial}`)];
    packer.add(10 + firstSequence, { queue: batches[0].queue, firstSequence, count: 1, resolvedBelow: 0, parts });
  }
  const subscribers = [{ group: "waiters", instance: "" }];
  const emittingAck = {
    ...assignment,
    offsetCounts: [1, 2],
    recordCounts: [1, 1],
    offsets: [2, 4, 5],
    topics: ["spare-1"],
    topicIndexes: [0, 0],
    options: [{ position: 1, queueId: 1, delay: after(1) }],
    records: Buffer.concat([recordOf(`e-${serial}`, { orderKey: "o" }), recordOf(`f-${serial}`, { dedupKey: "f" })]),
  };
  const subscriptions = [{ topic: "fuzz", filter: { tags: "t", sql: "" }, version: serial }];
  const member = {
    clientId: "me",
    subscriptions,
    push: true,
    start: "from_last",
    language: "GO",
    version: 1,
    address,
    broadcasting: serial % 7 === 0,
  };
  const puller = { group: "pullers", topic: serial % 3 ? "fuzz" : "", client: { clientId: "me", connectionId: "c" } };
  const locks = { group: "pullers", clientId: "me", queues: ["fuzz", ""].map((topic) => ({ topic, queueId: 0 })) };
  const special = {
    Forward: {
      source: "far",
      sourceClusterEpoch: 1,
      queueMapId: topicOf("fuzz").queueMapId,
      firstSequence: 2 * serial,
      batches: [[], [1]].map((dueAtMs) => ({ queueId: 0, count: 1, records: recordOf(`g-${serial}`), dueAtMs })),
    },
    CreateTopic: { topic: topicOf(`spare-${serial % 3}`) },
    AwaitTopic: { topic: `spare-${serial % 3}`, group: "waiters" },
    Produce: [
      { hello: producerHello },
      { batches, fences: [{ requestId: 9, queue: batches[0].queue, nextSequence: 5 }], checked: [1], ping: true },
      { packed: packer.finish() },
    ],
    Consume: [
      { hello: { ...consumerHello, group: `readers-${serial}` } },
      {
        acks: [{ ...assignment, nextOffset: 1, ranges: [3, 4] }],
        failures: [1, 2].map((attempt) => ({ ...failure, offset: 1, attempt })),
        releases: [{ queueId: 1, epoch: 1 }],
        ping: 1,
      },
      { emitting: { acks: [emittingAck] } },
    ],
    Decide: serial % 2 ? { messageId: delayed } : { messageId: half, transactionGroup: "makers", release: true },
    DecideTransaction: { messageId: half, release: serial % 2 === 0 },
    ListUndecided: { group: "makers", maxTransactions: 4 },
    FindOriginals: { dedupKeys: ["d", "e"] },
    Find: { by: serial % 2 ? { $case: "key", value: "k" } : { $case: "messageId", value: delayed }, toMs: 2 ** 50 },
    ReadKey: { orderKey: "k", page: serial % 2 ? undefined : { version: 0, maxMessages: 4 } },
    UpdateGroup: { settings: { group: "receivers", maxRetries: 1, orderly: serial % 2 === 0, clearMaxRetries: false } },
    Reset: { to: serial % 2 ? first : { at: { $case: "timeMs", value: 1 } } },
    ImportDeadLetters: {
      sessionId: "session",
      letters: [{ origin: { topic: "fuzz", instance: "", ...place, attempts: 1, reason: "" }, record: recordOf("l") }],
    },
    MoveToDeadLetters: { offset: serial % 50 },
    Borrow: { filter: { tags: "*", sql: "" }, invisibleMs: 20, waitMs: 10 },
    Settle: {
      updates: [{ receiptId: "receipt", message: place, action: { $case: "postponeMs", value: 1 }, reason: "no" }],
    },
    Bury: { message: place, attempts: 1 },
    Heartbeat: { group: "pullers", connectionId: "c", member },
    Leave: { group: "pullers", clientId: "me", closedConnectionId: serial % 2 ? "c" : undefined },
    WatchGroups: { after: { term: 1, count: 0 }, waitMs: 10 },
    GetOffset: puller,
    CommitOffset: puller,
    Pull: { ...puller, waitMs: 10, commitOffset: serial % 3 },
    LockQueues: locks,
    UnlockQueues: locks,
    SendBack: { ...puller, delayLevel: 1, deadLetter: serial % 5 === 0, maxRetries: 2 },
    ImportProgress: { group: "imported", offsets: [place], retries: [{ ...place, failures: 1, dueAtMs: 1 }] },
    ChangeMember: { member: { id: "spare", address, role: "reader" }, remove: serial % 2 === 0 },
    TransferLeader: { nodeId: leaderId },
    UpdateTopic: { change: { topic: { ...topicOf("spare-0"), revision: serial }, force: true, allowReorder: true } },
    PrepareTopic: { current: topicOf("fuzz"), change: { topic: topicOf("fuzz") }, subscribers, gone: ["far"] },
    ExchangeTopic: {
      topic: "spare-1",
      copy: {
        topic: { ...topicOf("spare-1"), revision: serial },
        subscribers,
        versions: [0, serial + 1].map((generation) => versionOf(topicOf("spare-1"), generation, true)),
      },
    },
    ForwardReset: {
      reset: { requestId: `forwarded-${serial}`, atMs: 1, forMs: 1, number: serial + 1, to: first, rewindOnly: false },
    },
    CheckFinished: { queues: [{ firstQueueId: 0, count: 2, version: 0 }] },
    Rewind: { to: first, sharedForMs: 10 },
    RemoveTopic: { topic: `spare-${serial % 3}`, revision: 1 },
    RemoveGroup: { deletion: { group: "waiters", progress: true, topic: "" } },
    ChangeNameServers: { changes: serial % 2 ? { added: [address], removed: [] } : { added: [], removed: [address] } },
    ReadLog: { fromIndex: 3, throughIndex: 5 },
    ReadArchive: { topic: "fuzz", range: { file: "1-1-a.data", position: 0, length: 100 }, copy: 1 },
    FindRemotingClient: { clientId: "classic", correlationId: "c" },
    CallRemotingClient: {
      client: { clientId: "classic", consumerGroup: "receivers", correlationId: "" },
      request: { code: 307, remark: "", fields: [{ name: "clientId", value: "classic" }], body: Buffer.from("body") },
    },
    Introduce: peer,
    ReadPeerArchive: { file: "1-1-a.data", position: 0, length: 10 },
    StageArchives: { groupId: peer.groupId, leaderId: "n9", archives: [], isUrgent: false },
    Listen: peer,
    Register: {
      ...header,
      clusterName: "Far",
      brokerName: "far",
      nodeId: "spare",
      address,
      clusterEpoch: 1,
      term: 1,
      isLeader: true,
      appliedIndex: serial,
      members: [{ nodeId: "spare", address }],
      topics: [topicOf("far", "far")],
      topicSubscribers: [{ topic: "far", groups: ["readers"] }],
    },
  };
  const names = { topic: "fuzz", group: "receivers", receiptId: "receipt", requestId: `request-${serial}` };
  return { special, usual: { header, ...names, ...place, from: first, maxMessages: 4, writable: true } };
}

function rocketMqFields(serial) {
  const brief = { seconds: 0, nanos: 20e6 };
  const id = (kind) => `${kind}-${serial % 40}`;
  const receiptHandle = `1:0:${serial % 4}:receipt:shop`;
  const filter = { type: 2, expression: "n > 0" };
  const later = { seconds: Math.floor(Date.now() / 1000) + (serial % 2) * 60, nanos: 0 };
  const plain = { messageId: `id-${serial}`, tag: "t", keys: ["k"], bornTimestamp: later, traceContext: "trace" };
  const message = [
    { ...rawMessage("fuzz", "body", plain), userProperties: new Map([["n", "1"]]).set("__proto__", "x") },
    rawMessage("fuzz", gzipSync("body"), { ...plain, bodyEncoding: 2, messageType: 2, messageGroup: "o" }),
    rawMessage("fuzz", "body", { messageId: id("later"), messageType: 3, deliveryTimestamp: later }),
    rawMessage("fuzz", "body", { messageId: id("open"), messageType: 4 }),
  ][serial % 4];
  const subscription = { group: named("receivers"), subscriptions: [{ topic: named("fuzz"), expression: filter }] };
  const pubSub =
    serial % 2
      ? { $case: "subscription", value: subscription }
      : { $case: "publishing", value: { topics: [named("fuzz")], maxBodySize: 1, validateMessageType: true } };
  const special = {
    SendMessage: { messages: [message] },
    ReceiveMessage: { filterExpression: filter, group: named("rockets"), attemptId: `attempt-${serial}` },
    AckMessage: { entries: [{ messageId: "id", receiptHandle }] },
    EndTransaction: { transactionId: id("open"), resolution: 1 },
    RecallMessage: { recallHandle: id("later") },
    Telemetry: { command: { $case: "settings", value: { clientType: 1, pubSub } } },
  };
  const receive = rawReceive("receivers", "fuzz", { invisibleDuration: brief, longPollingTimeout: brief });
  return { special, usual: { ...receive, topic: named("fuzz"), receiptHandle, deliveryAttempt: 1 } };
}
