/** Makes the calls of one of RocketMQ's classic consumers, step by step, on a connection of a virtual cluster. */
import { decodeStoredMessages, encodeProperties, REQUEST } from "@ordomq/rocketmq";

export const PULL_FLAG = { commit: 1, mayWait: 2, hasFilter: 4 };

/** Gives a pull's reply with its fields as numbers, and its messages. */
export function pulled({ code, remark, fields, body }) {
  const messages = decodeStoredMessages(body);
  const [next, min, max] = ["nextBeginOffset", "minOffset", "maxOffset"].map((name) => Number(fields.get(name)));
  return { code, remark, next, min, max, messages, bodies: messages.map((message) => message.body.toString()) };
}

export class ClassicConsumer {
  /** `peer` is from `connectRemoting`. */
  constructor(peer, { group, topic, clientId = "10.0.0.1@one", brokerName = "shop" }) {
    Object.assign(this, { peer, group, topic, clientId, brokerName, retryTopic: `%RETRY%${group}` });
  }

  /** The consumer as a heartbeat lists it. */
  data(subscription = {}, consumer = {}) {
    const own = { topic: this.topic, subString: "*", expressionType: "TAG", subVersion: 1, ...subscription };
    return {
      groupName: this.group,
      consumeType: "CONSUME_PASSIVELY",
      messageModel: "CLUSTERING",
      consumeFromWhere: "CONSUME_FROM_FIRST_OFFSET",
      subscriptionDataSet: [own, { topic: this.retryTopic, subString: "*", subVersion: 1 }],
      ...consumer,
    };
  }

  heartbeat(subscription?, consumer?) {
    const body = { clientID: this.clientId, consumerDataSet: [this.data(subscription, consumer)] };
    return this.peer.ok(REQUEST.heartbeat, {}, body);
  }

  async members() {
    return (await this.peer.ok(REQUEST.getConsumerListByGroup, { consumerGroup: this.group })).json().consumerIdList;
  }

  queue(fields = {}) {
    return { consumerGroup: this.group, topic: this.topic, queueId: 0, ...fields };
  }

  async offset(fields?) {
    return Number((await this.peer.ok(REQUEST.queryConsumerOffset, this.queue(fields))).fields.offset);
  }

  commit(commitOffset, fields = {}) {
    return this.peer.ok(REQUEST.updateConsumerOffset, this.queue({ commitOffset, ...fields }));
  }

  startPull(queueOffset, fields = {}, code: number = REQUEST.pullMessage) {
    const usual = { maxMsgNums: 32, sysFlag: 0, commitOffset: 0, suspendTimeoutMillis: 15_000, subVersion: 1 };
    return this.peer.start(code, this.queue({ queueOffset, ...usual, ...fields })).then(pulled);
  }

  pull(queueOffset, fields?, code?) {
    return this.peer.cluster.run(this.startPull(queueOffset, fields, code));
  }

  pullRetries(queueOffset, fields = {}) {
    return this.pull(queueOffset, { topic: this.retryTopic, sysFlag: PULL_FLAG.mayWait, ...fields });
  }

  sendBack(message, fields = {}) {
    const usual = { group: this.group, delayLevel: 1, originTopic: this.topic, maxReconsumeTimes: 16 };
    return this.peer.call(REQUEST.consumerSendMessageBack, { offset: message.physicalOffset, ...usual, ...fields });
  }

  /** What a client does when `sendBack` has failed. */
  sendToRetryTopic({ properties, body }, reconsumeTimes, maxReconsumeTimes, delayLevel = 1) {
    const i = encodeProperties(new Map([...properties, ["DELAY", `${delayLevel}`]]));
    const usual = { a: "CLIENT_INNER_PRODUCER", b: this.retryTopic, c: "TBW102", d: 4, e: 0, f: 0, g: 1, h: 0 };
    return this.peer.call(REQUEST.sendMessageV2, { ...usual, i, j: reconsumeTimes, l: maxReconsumeTimes }, body);
  }

  locks(topics = [this.topic]) {
    const mqSet = topics.map((topic) => ({ brokerName: this.brokerName, queueId: 0, topic }));
    return { consumerGroup: this.group, clientId: this.clientId, mqSet };
  }

  /** Gives the topics whose first queue the consumer now holds. */
  async lock(topics?) {
    const { lockOKMQSet } = (await this.peer.ok(REQUEST.lockBatchQueues, {}, this.locks(topics))).json();
    return lockOKMQSet.map(({ topic }) => topic);
  }
}
