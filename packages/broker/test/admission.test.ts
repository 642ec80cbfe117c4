import { expect } from "chai";
import { Admission } from "../src/produce/admission.js";

const NONE = { bytes: 0, edits: 0 };
const SMALL = { bytes: 1000, edits: 1 };

function setUp() {
  const leadership = { unwrittenEdits: 0, ended: false };
  const timers = [];
  const admission = new Admission(leadership, { after: (_ms, action) => timers.push(action) });
  const admitted = [];
  const releases = [];
  const request = (name, cost) => {
    const onAdmitted = (release) => {
      admitted.push(name);
      releases.push(release);
    };
    const release = admission.request(cost, NONE, onAdmitted);
    if (release !== null) onAdmitted(release);
  };
  return { leadership, timers, admitted, releases, request };
}

describe("the admission of sends", () => {
  for (const [what, heavy] of Object.entries({
    "large messages": { bytes: 4 * 1024 * 1024, edits: 0 },
    "messages with many keys": { bytes: 30_000, edits: 2048 },
  })) {
    it(`holds back a flood of ${what}, lets a small send pass it, and admits the rest in order`, () => {
      const { admitted, releases, request } = setUp();
      for (const name of "abcd") request(name, heavy);
      request("small", SMALL);
      expect(admitted.join()).to.equal("a,b,small");
      releases[2]();
      releases[0]();
      request("a", heavy);
      expect(admitted.join()).to.equal("a,b,small,c");
      releases[1]();
      expect(admitted.join()).to.equal("a,b,small,c,d");
    });
  }

  it("bounds what any number of light producers have under way, and they do not shut out a heavy one", () => {
    const { admitted, request } = setUp();
    for (let i = 0; i < 1000; i++) request("light", { bytes: 32_768, edits: 0 });
    expect(admitted).to.have.length(192);
    request("heavy", { bytes: 100_000, edits: 0 });
    expect(admitted.at(-1)).to.equal("heavy");
  });

  it("holds back only sends with keys while the index store is behind, and looks again without an apply", () => {
    const { leadership, timers, admitted, request } = setUp();
    leadership.unwrittenEdits = 30_000;
    request("keys", SMALL);
    request("plain", { bytes: 1000, edits: 0 });
    timers.shift()();
    expect(admitted.join()).to.equal("plain");
    leadership.unwrittenEdits = 0;
    timers.shift()();
    expect(admitted.join()).to.equal("plain,keys");
    expect(timers).to.deep.equal([]);
  });
});
