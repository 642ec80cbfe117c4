import { createHash, randomBytes } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { decodeRecord, encodeRecord, LIMITS, splitRecords } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { toForwardedSend } from "../src/rocketmq-grpc/incoming.js";
import { toMessage } from "../src/rocketmq-grpc/outgoing.js";
import { Code, Encoding, MessageType } from "../src/rocketmq-grpc/schema.js";
import { statusOf } from "../src/rocketmq-grpc/status.js";
import { fromMs, toMs } from "../src/rocketmq-grpc/time.js";
import { callerOf, virtualTime } from "./support.js";

const MAX_BODY_BYTES = 4096;
const { clock } = virtualTime();
const NOW_MS = clock.wallNow();

const message = (system = {}, fields = {}) => ({
  topic: { name: "orders", resourceNamespace: "" },
  userProperties: new Map(),
  body: Buffer.from("paid"),
  systemProperties: {
    messageId: "m",
    keys: [],
    messageType: MessageType.NORMAL,
    bodyEncoding: Encoding.IDENTITY,
    ...system,
  },
  ...fields,
});
const translate = (messages, headers = {}) => toForwardedSend(callerOf(clock, headers), messages, MAX_BODY_BYTES);
const delayed = (ms) => ({ messageType: MessageType.DELAY, deliveryTimestamp: fromMs(NOW_MS + ms) });
const recordOf = (body) => encodeRecord({ messageId: "m", keys: [], properties: {}, bornAtMs: 0 }, body, "");

describe("an incoming RocketMQ message", () => {
  it("comes back out with its fields", async () => {
    const system = { messageGroup: "k", tag: "t", keys: ["a", "b"], bornHost: "host", traceContext: "trace" };
    const userProperties = new Map([["__proto__", "kept"]]);
    const send = await translate([message({ ...system, messageType: MessageType.FIFO }, { userProperties })]);
    expect(send).to.deep.include({ topic: "orders", messageIds: ["m"], orderKey: "k", schedule: null });
    const out = await toMessage(send.records, undefined, "standard", { queueId: 3 });
    expect(out.systemProperties).to.deep.include({ ...system, messageType: MessageType.FIFO, queueId: 3 });
    expect(toMs(out.systemProperties.bornTimestamp)).to.equal(NOW_MS);
    expect(out.systemProperties.bodyDigest.checksum).to.equal(
      createHash("md5").update("paid").digest("hex").toUpperCase(),
    );
    expect([...out.userProperties]).to.deep.equal([...userProperties, ["__SHARDINGKEY", "k"]]);
  });

  it("has the same dedup key when its client retries, and another from another client", async () => {
    const keyFrom = async (id) =>
      decodeRecord((await translate([message()], { "x-mq-client-id": id })).records, 0).dedupKey;
    expect(await keyFrom("a"))
      .to.equal(await keyFrom("a"))
      .and.not.equal(await keyFrom("b"));
  });

  it("is scheduled by its type", async () => {
    const delay = await translate([message(delayed(LIMITS.delayMs))]);
    expect(delay.schedule).to.deep.equal({ by: { $case: "atMs", value: NOW_MS + LIMITS.delayMs } });
    const half = await translate([message({ messageType: MessageType.TRANSACTION })]);
    expect([half.schedule, decodeRecord(half.records, 0).dedupKey]).to.deep.equal(["transaction", undefined]);
    const out = await toMessage(half.records, undefined, "standard", {});
    expect(out.userProperties.get("__transactionId__")).to.equal("m");
  });

  it("is stored uncompressed, under its namespace, and with the rest of its batch", async () => {
    const zipped = message({ messageId: "n", bodyEncoding: Encoding.GZIP }, { body: gzipSync("shipped") });
    const { topic, records } = await translate([message(), zipped], { "x-mq-namespace": "east" });
    const bodies = splitRecords(records).map((record) => decodeRecord(record, 0).body.toString());
    expect([topic, ...bodies]).to.deep.equal(["east%orders", "paid", "shipped"]);
  });

  const gzip = { bodyEncoding: Encoding.GZIP };
  const half = { body: Buffer.alloc(MAX_BODY_BYTES / 2) };
  const refusals = {
    "an empty call": [Code.BAD_REQUEST],
    "a bad topic": [Code.ILLEGAL_TOPIC, message({}, { topic: { name: "a b" } })],
    "a dead-letter topic": [Code.ILLEGAL_TOPIC, message({}, { topic: { name: "%DLQ%billing" } })],
    "a bad id": [Code.ILLEGAL_MESSAGE_ID, message({ messageId: "a b" })],
    "an empty key": [Code.ILLEGAL_MESSAGE_KEY, message({ keys: [""] })],
    "FIFO without a message group": [
      Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE,
      message({ messageType: MessageType.FIFO }),
    ],
    "a delay of over 3 days": [Code.ILLEGAL_DELIVERY_TIME, message(delayed(LIMITS.delayMs + 1))],
    "a body that is not gzip": [Code.MESSAGE_CORRUPTED, message(gzip)],
    "a body that unzips too large": [
      Code.MESSAGE_BODY_TOO_LARGE,
      message(gzip, { body: gzipSync(Buffer.alloc(5000)) }),
    ],
    "a batch that is too large": [Code.MESSAGE_BODY_TOO_LARGE, message({}, half), message({ messageId: "n" }, half)],
    "a batch with one id twice": [Code.ILLEGAL_MESSAGE_ID, message(), message()],
    "a batch of two message groups": [Code.BAD_REQUEST, message(), message({ messageId: "n", messageGroup: "k" })],
    "a delay in a batch": [Code.UNSUPPORTED, message(), message({ messageId: "n", ...delayed(1) })],
  };
  for (const [name, [code, ...messages]] of Object.entries(refusals))
    it(`is refused for ${name}`, async () => {
      expect(statusOf(await failureOf(translate(messages))).code).to.equal(code);
    });
});

describe("an outgoing message of over 4 MiB", () => {
  const bytes = 4 * 1024 * 1024;

  it("is compressed for the Node client only", async () => {
    const record = recordOf(Buffer.alloc(bytes));
    const [plain, zipped] = await Promise.all(
      ["standard", "node"].map((each) => toMessage(record, undefined, each, {})),
    );
    expect([plain.systemProperties.bodyEncoding, plain.body.length]).to.deep.equal([Encoding.IDENTITY, bytes]);
    expect([zipped.systemProperties.bodyEncoding, gunzipSync(zipped.body).length]).to.deep.equal([
      Encoding.GZIP,
      bytes,
    ]);
  });

  it("is not given to the Node client if it does not compress", async () => {
    expect(await toMessage(recordOf(randomBytes(bytes)), undefined, "node", {})).to.equal(null);
  });
});
