import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { readLines } from "@ordomq/terminal";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory } from "../../../test/support/basics.js";
import { toMessage } from "../src/commands/produce-line.js";

const messageOf = (line, options = {}) => toMessage(Buffer.from(line), { topic: "t", jsonl: true, ...options });

describe("the input of ordo produce", () => {
  const defer = cleanups();
  const linesOf = async (bytes) => {
    const path = join(scratchDirectory(defer), "input");
    writeFileSync(path, bytes);
    const lines = [];
    for await (const line of readLines(path, new AbortController().signal)) lines.push(line.toString());
    return lines;
  };
  // The long line spans several reads.
  const LINES = ["one", "", "二😀".repeat(30_000), "last"];
  const utf16 = Buffer.from(`\uFEFF${LINES.join("\r\n")}\r\n`, "utf16le");

  for (const [how, bytes] of Object.entries({
    CRLF: `\uFEFF${LINES.join("\r\n")}`,
    CR: LINES.join("\r"),
    "CR, also at the end": `\uFEFF${LINES.join("\r")}\r`,
    "UTF-16": utf16,
    "big-endian UTF-16": Buffer.from(utf16).swap16(),
  })) {
    it(`has the same lines when it is saved with ${how}`, async () =>
      expect(await linesOf(bytes)).to.deep.equal(LINES));
  }

  it("keeps a CR within a line that ends in LF, and refuses broken UTF-16", async () => {
    expect(await linesOf("a\rb\nc\rd")).to.deep.equal(["a\rb", "c\rd"]);
    expect((await failureOf(linesOf(utf16.subarray(0, -1)))).message).to.contain("is not valid UTF-16");
  });

  it("goes under one order key, unless a flag or the line says otherwise", () => {
    const keys = [
      messageOf("x", { jsonl: false }),
      messageOf('\uFEFF{"body":"x","orderKey":null,"delayLevel":0}'),
      messageOf('{"body":"x"}', { key: "k" }),
      messageOf('{"body":"x","orderKey":"own"}', { key: "k" }),
      messageOf("x", { jsonl: false, key: false }),
      messageOf('{"body":"x","delayMs":5}'),
      messageOf('{"body":"x","queueId":0}'),
    ].map(({ orderKey }) => orderKey);
    expect(keys).to.deep.equal(["ordo-produce", "ordo-produce", "k", "own", undefined, undefined, undefined]);
  });

  for (const [line, cause] of [
    ['[{"body":"a"},{"body":"b"}]', "it starts a JSON array"],
    ["[", "it starts a JSON array"],
    ["{", "its object goes on below"],
    ['{"body":"a"},', "it ends in a comma"],
    ['{"body":"a"}{"body":"b"}', "it has several objects"],
    ["{'body':'a'}", "need double quotes"],
    ["{\u201cbody\u201d:\u201ca\u201d}", "typographic quotes"],
    ['{"body":\u00a0"a"}', "no-break"],
    ["# orders", "no comments"],
    ['{"id":17}', 'it has no "body"'],
    ['{"body":{"id":17}}', '"body" must be a string'],
    ["17", "it must be an object"],
  ]) {
    it(`names the cause for ${line}`, () => expect(() => messageOf(line)).to.throw(cause));
  }
});
