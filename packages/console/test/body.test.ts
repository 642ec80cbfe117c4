import { expect } from "chai";
import * as fc from "fast-check";
import { asHex, asJson, asText, decodeBase64 } from "../web/body.js";

describe("a message body in the console", () => {
  it("is decoded from base64 to the same bytes", () => {
    const bytes = Array.from({ length: 256 }, (_, byte) => byte);
    expect([...decodeBase64(Buffer.from(bytes).toString("base64"))]).to.deep.equal(bytes);
  });

  it("is text only if it is UTF-8 without control characters", () => {
    expect(asText(Buffer.from("订单\t17\r\n"), true)).to.equal("订单\t17\r\n");
    for (const bytes of [[0xff], [0x61, 0x00], [0x1b, 0x5b]]) expect(asText(Buffer.from(bytes), true)).to.equal(null);
  });

  it("may end in the middle of a character only if it is truncated", () => {
    const cut = Buffer.from("订单").subarray(0, 4);
    expect([asText(cut, false), asText(cut, true)]).to.deep.equal(["订", null]);
  });

  it("is indented as JSON without rounding numbers, dropping repeated keys or changing strings", () => {
    expect(asJson('{"id":12345678901234567890,"id":[ ],"note":["a, {b}:  \\"c\\""]}')).to.equal(
      '{\n  "id": 12345678901234567890,\n  "id": [],\n  "note": [\n    "a, {b}:  \\"c\\""\n  ]\n}',
    );
    expect(asJson("{id: 1}")).to.equal(null);
  });

  it("is indented as JSON.stringify would indent it", () => {
    const matches = (value) => asJson(JSON.stringify(value)) === JSON.stringify(value, null, 2);
    fc.assert(fc.property(fc.jsonValue({ maxDepth: 4 }), matches), { seed: 1 });
  });

  it("is indented at most 40 levels, so that deep nesting cannot blow up its size", () => {
    const lines = asJson(`${"[".repeat(500)}1${"]".repeat(500)}`).split("\n");
    expect(Math.max(...lines.map((line) => line.search(/\S/)))).to.equal(80);
  });

  it("is dumped as hex in rows of 16 bytes, with offsets and the printable characters", () => {
    expect(asHex(Buffer.from("0123456789abcdef\0z")).split("\n")).to.deep.equal([
      "00000000  30 31 32 33 34 35 36 37 38 39 61 62 63 64 65 66  0123456789abcdef",
      `00000010  ${"00 7a".padEnd(48)} .z`,
    ]);
  });
});
