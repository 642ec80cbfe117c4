import { readFileSync } from "node:fs";
import { expect } from "chai";
import { brokerSchema } from "../src/broker-keys.js";
import { IGNORED_BROKER_KEYS } from "../src/ignored-keys.js";
import { nameServerSchema } from "../src/namesrv-conf.js";
import { UNSUPPORTED_BROKER_KEYS, UNSUPPORTED_NAME_SERVER_KEYS } from "../src/unsupported-keys.js";

const sections = readFileSync(new URL("../../../docs/configuration.md", import.meta.url), "utf8").split("\n## ");
const section = (title) => sections.find((text) => text.startsWith(title));
const namesIn = (text) => [...text.matchAll(/`([^`]+)`/g)].map(([, name]) => name);

/** Each key of the tables, with what its row gives as the default. */
const rowsIn = (text) =>
  [...text.matchAll(/^\| (`[^|]+)\|([^|]*)\|/gm)].flatMap(([, keys, usual]) =>
    namesIn(keys).map((key) => [key, usual.trim()]),
  );

describe("the conf reference", () => {
  for (const [title, schema] of Object.entries({ Broker: brokerSchema, "Name server": nameServerSchema })) {
    const rows = rowsIn(section(title) + section("TLS and access control"));

    it(`has the keys of a ${title.toLowerCase()}, and no others`, () => {
      expect(rows.map(([key]) => key)).to.have.members(Object.keys(schema.shape));
    });

    it(`gives the defaults of a ${title.toLowerCase()}`, () => {
      const defaults = schema.parse({});
      const stated = rows
        .filter(([key]) => key in defaults)
        .map(([key, usual]) => [key, /^`([^`]+)`|^(\d+)/.exec(usual)?.slice(1).join("")]);
      expect(stated).to.have.length(Object.keys(defaults).length);
      expect(stated.filter(([, text]) => text === undefined)).to.deep.equal([]);
      expect(schema.parse(Object.fromEntries(stated))).to.deep.equal(defaults);
    });
  }

  it("lists the keys that stop a start, and gives true examples of those that have no effect", () => {
    const [, ignored, refused] = section("RocketMQ's other keys").split("\n### ");
    const keys = Object.keys({ ...UNSUPPORTED_BROKER_KEYS, ...UNSUPPORTED_NAME_SERVER_KEYS });
    expect(rowsIn(refused).map(([key]) => key)).to.have.members(keys);
    const examples = rowsIn(ignored).map(([key]) => key);
    expect(examples).to.have.length.above(10);
    expect(IGNORED_BROKER_KEYS).to.include.members(examples);
  });
});
