import { encodeBody, mapOf, parseLenientBody } from "@ordomq/rocketmq";
import { expect } from "chai";
import * as fc from "fast-check";
import { z } from "zod";

const parse = (text, schema = z.unknown()) => parseLenientBody(schema, Buffer.from(text));

describe("the bodies that RocketMQ's servers write", () => {
  it("may have numbers and objects as keys", () => {
    expect(parse('{"a":{0:"x",-1:"y"},\n\t"b":{{"queueId":2,"topic":"t"}:5}}')).to.eql({
      a: { 0: "x", "-1": "y" },
      b: { '{"queueId":2,"topic":"t"}': 5 },
    });
  });

  it("keep a topic that is named __proto__", () => {
    const table = new Map([["__proto__", 1]]);
    expect(parseLenientBody(mapOf(z.int()), encodeBody(table))).to.eql(table);
  });

  it("are read like JSON where they are JSON", () => {
    fc.assert(
      fc.property(
        fc.json({ maxDepth: 5, stringUnit: "binary" }),
        (text) => void expect(parse(text)).to.eql(JSON.parse(text)),
      ),
      { seed: 1 },
    );
  });

  it("are refused with the cause if they are malformed", () => {
    const cases = {
      '{"a":1': "expected ,",
      '{"a" 1}': "expected :",
      '["a': "does not end",
      "1 2": "the end",
      "[1,]": "JSON",
      "": "JSON",
    };
    for (const [text, cause] of Object.entries(cases)) expect(() => parse(text), text).to.throw(cause);
    expect(() => parse("[".repeat(100_000))).to.throw("nested over 32 deep");
    expect(() => parse("[]", z.object({}))).to.throw("the body is malformed");
  });
});
