/**
 * A stand-in for a RocketMQ cluster that is to be migrated. It has RocketMQ's traps: a pull under an unknown consumer
 * group, with a commit or out of range changes something, and is then listed in `changes`.
 */
import { encodeBody, encodeStoredMessage, offsetIdOf, REQUEST, RESPONSE, signaturesOf } from "@ordomq/rocketmq";

export const DELAYED = "SCHEDULE_TOPIC_XXXX";
export const LEVELS_MS = [1000, 5000, 10_000, 3_600_000];
const HOST = { address: Buffer.from([10, 0, 0, 7]), port: 10_911 };

export class SourceBroker {
  topics = new Map();
  groups = new Map([["TOOLS_CONSUMER", {}]]);
  /** By "topic@group", the offset of each queue. */
  offsets = new Map();
  /** By consumer group, the message model of its connected consumers. */
  connected = new Map();
  config = { brokerPermission: 6, messageDelayLevel: "1s 5s 10s 1h" };
  timers = {};
  released = new Map();
  master = 0;
  addresses = [];
  #queues = new Map();
  #log = [];

  constructor(source, name) {
    this.source = source;
    this.name = name;
    for (const topic of [DELAYED, "TBW102", name, "DefaultCluster"]) this.addTopic(topic, 4);
  }

  addTopic(topic, queues, settings = {}) {
    this.topics.set(topic, { readQueueNums: queues, writeQueueNums: queues, perm: 6, order: false, ...settings });
  }

  /** `messages` has every message that the queue has had, by offset. */
  queue(topic, queueId) {
    const key = `${topic}/${queueId}`;
    if (!this.#queues.has(key)) this.#queues.set(key, { start: 0, messages: [] });
    return this.#queues.get(key);
  }

  send(topic, queueId, body, properties = {}, fields = {}) {
    const UNIQ_KEY = `${this.name}-${this.#log.length}`;
    const all = Object.entries({ UNIQ_KEY, ...properties }).filter(([, value]) => value !== undefined);
    const born = { flag: 0, sysFlag: 0, bornAtMs: this.source.now() - 7, bornHost: HOST, reconsumeTimes: 0 };
    return this.#store({ ...born, body: Buffer.from(body), properties: new Map(all), ...fields }, topic, queueId);
  }

  sendDelayed(topic, queueId, body, level, properties = {}) {
    return this.send(DELAYED, level - 1, body, {
      ...properties,
      DELAY: `${level}`,
      REAL_TOPIC: topic,
      REAL_QID: `${queueId}`,
    });
  }

  /** With level 0 the retry is due at once, and with -1 it is a dead letter. */
  sendBack(group, original, level, failures = 1) {
    const topic = `${level < 0 ? "%DLQ%" : "%RETRY%"}${group}`;
    if (!this.topics.has(topic)) this.addTopic(topic, 1);
    const properties = new Map(original.properties);
    properties.set("RETRY_TOPIC", original.topic).set("ORIGIN_MESSAGE_ID", offsetIdOf(HOST, original.physicalOffset));
    if (level > 0) properties.set("REAL_TOPIC", topic).set("REAL_QID", "0");
    const copy = { ...original, properties, reconsumeTimes: failures };
    return level > 0 ? this.#store(copy, DELAYED, level - 1) : this.#store(copy, topic, 0);
  }

  commit(group, topic, ...offsets) {
    if (!this.groups.has(group)) this.groups.set(group, {});
    this.offsets.set(`${topic}@${group}`, new Map(offsets.entries()));
  }

  /** Moves the delayed messages that are due into their topics. */
  release() {
    for (const [queueId, delayMs] of LEVELS_MS.entries()) {
      for (const message of this.queue(DELAYED, queueId).messages.slice(this.released.get(queueId + 1) ?? 0)) {
        if (message.storedAtMs + delayMs > this.source.now()) break;
        this.#store(message, message.properties.get("REAL_TOPIC"), Number(message.properties.get("REAL_QID")));
        this.released.set(queueId + 1, message.queueOffset + 1);
      }
    }
  }

  answer({ code, fields }, isMaster) {
    const { topic, consumerGroup, ...numbers } = Object.fromEntries(fields);
    const { start, messages } = this.queue(topic, Number(numbers.queueId));
    switch (code) {
      case REQUEST.getAllTopicConfig:
        return { body: encodeBody({ topicConfigTable: this.topics }) };
      case REQUEST.getAllSubscriptionGroupConfig:
        return { body: encodeBody({ subscriptionGroupTable: this.groups }) };
      case REQUEST.getAllConsumerOffset:
        return { body: encodeBody({ offsetTable: isMaster ? this.offsets : {} }) };
      case REQUEST.getAllDelayOffset:
        return { body: encodeBody({ offsetTable: isMaster ? this.released : {} }) };
      case REQUEST.getTimerMetrics:
        return { body: encodeBody({ timingCount: this.timers }) };
      case REQUEST.getBrokerConfig: {
        const config = Object.entries({ ...this.config, brokerRole: isMaster ? "SYNC_MASTER" : "SLAVE" });
        return { body: Buffer.from(config.map(([key, value]) => `${key}=${value}\n`).join("")) };
      }
      case REQUEST.getMinOffset:
        return { fields: { offset: start } };
      case REQUEST.getMaxOffset:
        return { fields: { offset: messages.length } };
      case REQUEST.getTopicStatsInfo:
        return this.#statistics(topic);
      case REQUEST.getConsumerConnectionList:
        if (!this.connected.has(consumerGroup)) return { code: RESPONSE.consumerNotOnline };
        return { body: encodeBody({ connectionSet: [{}], messageModel: this.connected.get(consumerGroup) }) };
      case REQUEST.viewMessageById: {
        const message = this.#log[Number(numbers.offset) / 100];
        const kept = message?.queueOffset >= this.queue(message?.topic, message?.queueId).start;
        return kept ? { body: encodeStoredMessage(message) } : { code: RESPONSE.systemError };
      }
      case REQUEST.pullMessage:
        if (!this.groups.has(consumerGroup)) this.source.changes.push(`created ${consumerGroup}`);
        if (numbers.sysFlag !== "4") this.source.changes.push(`a pull with sysFlag ${numbers.sysFlag}`);
        if (!this.topics.has(topic)) return { code: RESPONSE.topicNotExist };
        return this.#pull(start, messages, Number(numbers.queueOffset), Number(numbers.maxMsgNums), isMaster);
      default:
        this.source.changes.push(`request ${code}`);
        return { code: RESPONSE.requestCodeNotSupported };
    }
  }

  #statistics(topic) {
    if (!this.topics.has(topic)) return { code: RESPONSE.topicNotExist };
    const offsetTable = new Map();
    for (let queueId = 0; queueId < this.topics.get(topic).writeQueueNums; queueId++) {
      const { start, messages } = this.queue(topic, queueId);
      offsetTable.set({ brokerName: this.name, queueId, topic }, { minOffset: start, maxOffset: messages.length });
    }
    return { body: encodeBody({ offsetTable }) };
  }

  #pull(start, messages, from, most, isMaster) {
    if (!isMaster) return { code: RESPONSE.pullRetryImmediately, fields: { nextBeginOffset: from + 1 } };
    if (from === messages.length) return { code: RESPONSE.pullNotFound, fields: { nextBeginOffset: from } };
    if (from < start || from > messages.length) {
      this.source.changes.push(`an event for a pull at ${from}`);
      return { code: RESPONSE.pullOffsetMoved, fields: { nextBeginOffset: start } };
    }
    // RocketMQ returns fewer messages if they are large or on disk.
    const found = messages.slice(from, from + Math.min(most, this.source.random() < 0.1 ? 8 : 32));
    return { fields: { nextBeginOffset: from + found.length }, body: found.flatMap(encodeStoredMessage) };
  }

  #store(message, topic, queueId) {
    const { messages } = this.queue(topic, queueId);
    const place = { topic, queueId, queueOffset: messages.length, physicalOffset: 100 * this.#log.length };
    const stored = { ...message, ...place, storedAtMs: this.source.now(), storeHost: HOST };
    messages.push(stored);
    this.#log.push(stored);
    return stored;
  }
}

export class RocketMqSource {
  /** What the requests so far would have changed on RocketMQ. */
  changes = [];
  brokers = [];
  orderTopicConf = {};
  /** If it is set, the brokers require signatures with it. */
  secretKey = null;

  constructor(now, random) {
    this.now = now;
    this.random = random;
  }

  addBroker(name, addresses) {
    const broker = Object.assign(new SourceBroker(this, name), { addresses });
    this.brokers.push(broker);
    return broker;
  }

  /** Any address that is no broker's is a name server's. */
  answer(address, request) {
    const broker = this.brokers.find(({ addresses }) => addresses.includes(address));
    if (broker === undefined) return this.#answerAsNameServer(request);
    if (this.secretKey !== null && !signaturesOf(request, this.secretKey).includes(request.fields.get("Signature")))
      return {
        code: RESPONSE.systemError,
        remark: "org.apache.rocketmq.acl.common.AclException: Check signature failed",
      };
    return broker.answer(request, broker.addresses[broker.master] === address);
  }

  #answerAsNameServer({ code, fields }) {
    if (code === REQUEST.getRouteInfoByTopic)
      return { body: encodeBody({ orderTopicConf: this.orderTopicConf[fields.get("topic")] }) };
    if (code !== REQUEST.getBrokerClusterInfo) this.changes.push(`request ${code} to a name server`);
    const entries = this.brokers.map(({ name, addresses, master, listedMaster = master }) => {
      const brokerAddrs = new Map(addresses.map((address, i) => [i === listedMaster ? 0 : i + 1, address]));
      return [name, { cluster: "DefaultCluster", brokerAddrs }];
    });
    return { body: encodeBody({ brokerAddrTable: new Map(entries) }) };
  }
}
