import { readFileSync } from "node:fs";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { byteEdit } from "../../../test/support/mutate.js";
import { CliError } from "../../terminal/src/terminal.js";
import { parseBrokerConf } from "../src/broker-conf.js";
import { brokerSchema } from "../src/broker-keys.js";
import { parseNameServerConf } from "../src/namesrv-conf.js";

const FLAGS = { inactiveProducerTimeout: 1000, tombstoneLifetime: 1000 };
const key = fc.constantFrom(...Object.keys(brokerSchema.shape), "__proto__", "constructor", "", "\\u", "=");
const odd = ["", "-1", "0", "1e3", "NaN", "9".repeat(400), "true", "off", "\\", "\\u12", "\\u0000", "\\ud800", "a\\nb"];
const value = fc.oneof(
  fc.constantFrom(...odd, "n0-[::1]:1;n0-", "::::", "[]:1", "1s 9999999d", "~", "__proto__", "x".repeat(5000)),
  fc.nat(70_000),
  fc.string({ unit: "binary" }),
);
const line = fc.tuple(key, fc.constantFrom("=", " ", ":", "＝"), value).map((parts) => parts.join(""));

function numbersIn(config) {
  if (typeof config === "number") return [config];
  return config instanceof Object ? Object.values(config).flatMap(numbersIn) : [];
}

describe("malformed conf files", () => {
  for (const [sample, parse] of [
    ["broker-n0.conf", (text) => parseBrokerConf("my.conf", text)],
    ["namesrv.conf", (text) => parseNameServerConf("my.conf", text, FLAGS)],
  ]) {
    it(`${sample} with corrupted bytes and odd lines added gives sane settings, or one line that says what is wrong`, () => {
      const bytes = readFileSync(new URL(`../../../configs/${sample}`, import.meta.url));
      const outcomes = new Set();
      const property = (edits, lines) => {
        const spoilt = new TextDecoder().decode(edits.reduce((before, edit) => edit(before), bytes));
        let config;
        try {
          ({ config } = parse([spoilt, ...lines].join("\n")));
        } catch (error) {
          outcomes.add("refused");
          expect(error, error.stack).to.be.instanceOf(CliError);
          return void expect(error.message).to.match(/^(my\.conf|the HTTP port)[^\n]*$/);
        }
        outcomes.add("read");
        expect(numbersIn(config).filter((number) => !(number >= 0))).to.deep.equal([]);
      };
      const few = { maxLength: 2 };
      fc.assert(fc.property(fc.array(byteEdit, few), fc.array(line, few), property), propertyRuns(400));
      expect(outcomes.size).to.equal(2);
    });
  }
});
