/** Builds what a classic producer sends. */
import { encodeProperties, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";

const USUAL_SEND = { topic: "orders", group: "shop", queueId: 0, sysFlag: 0, flag: 0, properties: {} };

/** The fields of request 310. */
export function sendFields(options = {}) {
  const { topic, group, queueId, sysFlag, flag, properties } = { ...USUAL_SEND, ...options };
  const i = encodeProperties(Object.entries(properties));
  return { a: group, b: topic, c: "TBW102", d: 4, e: queueId, f: sysFlag, g: 1_700_000_000_000, h: flag, i };
}

/** Starts a send, and lets no time pass. */
export function startSend(peer, body, options = {}) {
  return peer.start(REQUEST.sendMessageV2, sendFields(options), Buffer.from(body));
}

/** Requires success, and returns the reply's fields. */
export async function send(peer, body, options = {}) {
  return (await peer.ok(REQUEST.sendMessageV2, sendFields(options), Buffer.from(body))).fields;
}

export function expectRefusal(reply, code, remark) {
  expect(reply.remark).to.match(remark);
  expect(reply.code).to.equal(code);
}

export function expectAllStored(replies) {
  expect(replies.filter(({ code }) => code !== RESPONSE.success).map(({ remark }) => remark)).to.deep.equal([]);
}

/** The body of request 320. */
export function batchBody(messages) {
  return Buffer.concat(
    messages.map(({ body, flag = 0, properties = {} }) => {
      const [bytes, text] = [Buffer.from(body), Buffer.from(encodeProperties(Object.entries(properties)))];
      const head = Buffer.alloc(20);
      head.writeInt32BE(22 + bytes.length + text.length, 0);
      head.writeInt32BE(flag, 12);
      head.writeInt32BE(bytes.length, 16);
      return Buffer.concat([head, bytes, Buffer.of(text.length >> 8, text.length & 0xff), text]);
    }),
  );
}

export const physicalOffsetOf = (offsetId) => Number.parseInt(offsetId.slice(16), 16);
