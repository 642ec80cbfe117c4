import { LIMITS, recordEnd } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { decodeMessageAt } from "../src/message.js";
import { dedupKeysOf, SendEncoder } from "../src/producer/send-encoder.js";
import { ManualClock, thrownBy } from "./support.js";

const clock = new ManualClock();
const random = { id: () => "0123456789abcdef" };
const MESSAGE = { topic: "orders", body: "x" };

function encode(messages, kind = "message", options = {}) {
  const encoder = new SendEncoder({ clock, random }, { strictOnly: false, answersChecks: true, ...options });
  return encoder.encode(messages, kind, {
    messageIds: encoder.nextIds(messages.length),
    dedupKeys: dedupKeysOf(messages),
  });
}

const decodeAt = (records, at) => decodeMessageAt({ topic: "orders" }, {}, records, at, 0, 1);

describe("SendEncoder", () => {
  it("encodes every field of a message so that a consumer decodes the same", () => {
    const text = fc.string({ unit: "binary", minLength: 1 });
    const fields = fc.record({
      orderKey: fc.option(text, { nil: undefined }),
      tag: fc.option(text, { nil: undefined }),
      dedupKey: fc.option(text, { nil: undefined }),
      keys: fc.array(text),
      properties: fc.dictionary(text, fc.string({ unit: "binary" }), { noNullPrototype: true }),
      body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    });
    const check = (sent) => {
      const { records, messageIds } = encode([{ topic: "orders", ...sent }]);
      expect(decodeAt(records, 0)).to.deep.include({ ...sent, messageId: messageIds[0], bornAtMs: clock.wallNow() });
    };
    fc.assert(fc.property(fields, check), propertyRuns(100));
  });

  it("gives each message of a batch its own id, and copies the bodies", () => {
    const body = Buffer.from("a");
    const { records, messageIds } = encode([{ ...MESSAGE, body }, MESSAGE], "batch");
    body.fill("z");
    const messages = [decodeAt(records, 0), decodeAt(records, recordEnd(records, 0))];
    expect(new Set(messageIds).size).to.equal(2);
    expect(messages.map(({ messageId }) => messageId)).to.deep.equal(messageIds);
    expect(messages.map((message) => String(message.body))).to.deep.equal(["a", "x"]);
  });

  it("counts its ids up in 12 hexadecimal digits", () => {
    const ids = new SendEncoder({ clock, random }, {}).nextIds(5000);
    expect(ids).to.deep.equal(ids.map((_, i) => `0123456789abcdef0123${(i + 1).toString(16).padStart(12, "0")}`));
  });

  it("counts the look-up keys of all its messages", () => {
    expect(
      encode([{ ...MESSAGE, keys: ["a", "b"] }, MESSAGE, { ...MESSAGE, keys: ["a"] }], "batch").lookupKeys,
    ).to.equal(3);
  });

  it("reads each form of delay", () => {
    const delays = [{ delayMs: 0.5 }, { delayLevel: 2 }, { deliverAt: new Date(7) }, { delayLevel: 0 }];
    expect(delays.map((delay) => encode([{ ...MESSAGE, ...delay }]).schedule?.by)).to.deep.equal([
      { $case: "afterMs", value: 1 },
      { $case: "level", value: 2 },
      { $case: "atMs", value: 7 },
      undefined,
    ]);
  });

  for (const [text, fields, kind, options] of [
    ['no field "orderkey"', [{ orderkey: "a" }]],
    ["orderKey must be", [{ orderKey: "" }]],
    ["dedupKey must be well-formed", [{ dedupKey: "\ud800" }]],
    ["properties must be a plain object", [{ properties: new Map() }]],
    ["queueId must be", [{ brokerName: "shop" }]],
    ["delayMs must be", [{ delayMs: LIMITS.delayMs + 1 }]],
    ["at most one of", [{ delayMs: 1, delayLevel: 1 }]],
    ["a batch must have 1 to", [], "batch"],
    ["must have the same orderKey", [{ orderKey: "a" }, { orderKey: "b" }], "batch"],
    ['dedupKey "a" twice', [{ dedupKey: "a" }, { dedupKey: "a" }], "batch"],
    ["cannot be delayed", [{}, { delayMs: 1 }], "batch"],
    ["cannot have a delay", [{ delayMs: 1 }], "half"],
    ["checkTransaction", [{}], "half", { answersChecks: false }],
    ["needs an orderKey or a queueId", [{}], "message", { strictOnly: true }],
  ]) {
    it(`refuses a send with an error that says ${JSON.stringify(text)}`, () => {
      const messages = fields.map((each) => ({ ...MESSAGE, ...each }));
      const { code, message } = thrownBy(() => encode(messages, kind, options));
      expect(code).to.equal("INVALID_ARGUMENT");
      expect(message).to.contain(text);
    });
  }
});
