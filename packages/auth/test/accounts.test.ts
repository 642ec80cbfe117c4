import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { missingPermission } from "../src/account.js";
import { ADMIN, groupPermission, parseAccounts, SecurityError, topicPermission } from "../src/index.js";

const FILE = `# As a RocketMQ installation has it.
globalWhiteRemoteAddresses:
  - 10.10.103.*
accounts:
  - accessKey: shop
    secretKey: 0012345678901e3
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: SUB
    defaultGroupPerm: DENY
    topicPerms:
      - orders=PUB|SUB
      - audit = DENY
      - "%DLQ%billing=SUB"
    groupPerms:
      - billing=SUB
  - accessKey: operator
    secretKey: "hunter2"
    admin: true
    topicPerms:
      - audit=SUB
`;

function problemOf(text) {
  try {
    parseAccounts("acl.yml", text);
    return null;
  } catch (error) {
    expect(error).to.be.instanceOf(SecurityError);
    return error.message;
  }
}

describe("an accounts file", () => {
  const { value: accounts, warnings } = parseAccounts("acl.yml", FILE);

  it("keeps a secret of digits as it is written", () => {
    expect(accounts.get("shop").secretKey).to.equal("0012345678901e3");
  });

  for (const [how, text] of Object.entries({
    "CR line ends": FILE.replaceAll("\n", "\r"),
    "CRLF line ends": FILE.replaceAll("\n", "\r\n"),
    "no-break spaces": FILE.replaceAll(" ", "\u00a0"),
    "wide spaces after its lines": FILE.replaceAll("\n", "\u3000\n"),
    "the version that a broker writes": `${FILE}dataVersion:\n  - counter: 2\n    timestamp: 1700000000000\n`,
  })) {
    it(`means the same with ${how}`, () => expect(parseAccounts("acl.yml", text).value).to.deep.equal(accounts));
  }

  it("keeps a no-break space within a secret", () => {
    for (const secret of ["hunter\u00a02", '"hunter\u00a02"'])
      expect(parseAccounts("acl.yml", FILE.replace('"hunter2"', secret)).value.get("operator").secretKey).to.equal(
        "hunter\u00a02",
      );
  });

  it("is refused whichever letter of whichever key is missing, doubled or in the other case", () => {
    for (const { 0: key, index } of FILE.matchAll(/\w+(?=:)/g)) {
      for (let at = index; at < index + key.length; at++) {
        const other = FILE[at] === FILE[at].toUpperCase() ? FILE[at].toLowerCase() : FILE[at].toUpperCase();
        for (const letters of ["", FILE[at].repeat(2), other])
          expect(problemOf(FILE.slice(0, at) + letters + FILE.slice(at + 1))).to.contain(`did you mean ${key}?`);
      }
    }
  });

  it("warns of white lists, which open nothing, and of short secrets", () => {
    expect(warnings).to.have.length(2);
    expect(warnings[0]).to.contain("white-listed addresses have no effect");
    expect(warnings[1]).to.match(/can be guessed: operator$/);
  });

  it("goes by a name's own entry, then by admin, then by the default, which opens no dead letters", () => {
    const may = (key, permission) => missingPermission(accounts.get(key), permission) === null;
    const allowed = [
      topicPermission("orders", "PUB"),
      topicPermission("other", "SUB"),
      topicPermission("%DLQ%billing", "SUB"),
      groupPermission("billing", "SUB"),
    ];
    const denied = [
      topicPermission("audit", "PUB", "SUB"),
      topicPermission("other", "PUB"),
      topicPermission("%DLQ%other", "SUB"),
      groupPermission("orders", "SUB"),
      ADMIN,
    ];
    expect(allowed.filter((permission) => !may("shop", permission))).to.deep.equal([]);
    expect(denied.filter((permission) => may("shop", permission))).to.deep.equal([]);
    expect([...allowed, ...denied].filter((permission) => !may("operator", permission))).to.deep.equal([]);
    expect(may("operator", topicPermission("audit", "PUB"))).to.equal(false);
  });

  for (const [from, to, problem] of [
    [
      "topicPerms:\n      - orders",
      "topicPerm:\n      - orders",
      'acl.yml:11: unknown key "topicPerm"; did you mean topicPerms?',
    ],
    [
      "defaultTopicPerm",
      "default_topic_perm",
      'acl.yml:9: unknown key "default_topic_perm"; did you mean defaultTopicPerm?',
    ],
    ["accounts:", "Acounts:", 'acl.yml:4: unknown key "Acounts"; did you mean accounts?'],
    [
      'secretKey: "hunter2"',
      "hunter2: x",
      "acl.yml:18: the key on this line is unknown; an account has the keys accessKey,",
    ],
    ["admin: true", "__proto__: true", "acl.yml:19: the key on this line is unknown"],
    [
      "    topicPerms:\n      - audit=SUB",
      "topicPerms:\n  - audit=SUB",
      "acl.yml:20: topicPerms does not belong at this depth",
    ],
    ["admin: true\n    topicPerms:", "admin: true\n    whiteRemoteAddress:", "whiteRemoteAddress holds only addresses"],
    [
      "admin: true\n    topicPerms:",
      "admin: true\n    whiteRemoteAddress:\n      topicPerms:",
      "whiteRemoteAddress holds only addresses",
    ],
    ["admin: true\n    topicPerms:", "admin: true\ndataVersion:\n    topicPerms:", "dataVersion holds only"],
    ['"hunter2"', "hunter2\n      - audit=DENY", "acl.yml:18: the list below this line has no key"],
    ['"hunter2"', "\u201chunter2\u201d", "acl.yml:18: this line has typographic quotes"],
    ["admin: true", "admin\uff1atrue", "acl.yml:19: this line has a full-width colon"],
    ["admin: true", "admin:true", "acl.yml:19: a key's colon needs a space"],
    ["admin: true", "admin\u200b: true", "acl.yml:19: this line has an invisible character"],
    ["orders=PUB|SUB", "orders=WRITE", "acl.yml:12: topicPerms must be a list of entries"],
    ["orders=PUB|SUB", "order*=PUB", "acl.yml:12: topicPerms must be a list of entries"],
    ["audit = DENY", "orders=DENY", "acl.yml:13: topicPerms has a second entry"],
    ['"%DLQ%billing=SUB"', "%DLQ%billing=SUB", "acl.yml:14: this is not valid YAML"],
    ["accessKey: operator", "accessKey: shop", "acl.yml:17: an earlier account has the same accessKey"],
    ['    secretKey: "hunter2"\n', "", "acl.yml:17: an account needs a secretKey"],
    ['"hunter2"', "!hunter2 x", "acl.yml:18: this is not valid YAML"],
    ['"hunter2"', "*hunter2", "put quotes around a value that starts with *"],
    ["admin: true", "admin: yes", "acl.yml:19: admin must be true or false"],
    ["admin: true", "admin: true\n    admin: false", "acl.yml:20: this is not valid YAML (duplicate key)"],
  ]) {
    it(`is refused for ${JSON.stringify(to)}`, () => expect(problemOf(FILE.replace(from, to))).to.contain(problem));
  }

  it("that is mangled is read or refused, and no error shows a secret", () => {
    const edit = fc.tuple(
      fc.nat(FILE.length),
      fc.nat(30),
      fc.string({ unit: fc.constantFrom(..." \t\n:-[]{}&*!|>'\"%#?,a".split("")), maxLength: 4 }),
    );
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce(
        (before, [at, cut, added]) => before.slice(0, at) + added + before.slice(at + cut),
        FILE,
      );
      expect(problemOf(text) ?? "").not.to.match(/hunter|345678/);
    });
    fc.assert(property, propertyRuns(500));
  });
});
