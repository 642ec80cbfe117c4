import { expect } from "chai";
import { Admission } from "../src/produce/admission.js";

const NONE = { bytes: 0, edits: 0 };
const SMALL = { bytes: 1000, edits: 1 };

function setUp() {
  const index = { unwrittenEdits: 0 };
  const timers = [];
  const admission = new Admission(index, { after: (_ms, action) => timers.push(action) });
  const admitAll = (send, own = send) => {
    let count = 0;
    while (admission.tryAdmit(send, own)) count++;
    return count;
  };
  return { index, timers, admission, admitAll };
}

describe("the admission of sends", () => {
  for (const [what, heavy] of Object.entries({
    "large messages": { bytes: 4 * 1024 * 1024, edits: 0 },
    "messages with many keys": { bytes: 30_000, edits: 2048 },
  })) {
    it(`holds back a flood of ${what}, lets a small send pass it, and wakes the flood in order`, () => {
      const { admission, admitAll } = setUp();
      expect(admitAll(heavy)).to.equal(2);
      expect(admission.tryAdmit(SMALL, NONE)).to.equal(true);
      const woken = [];
      for (const name of "abc") admission.wait(() => woken.push([name, admission.tryAdmit(heavy, NONE)]));
      admission.release(SMALL);
      expect(woken.splice(0).join()).to.equal("a,false,b,false,c,false");
      for (const name of "ab") admission.wait(() => woken.push([name, admission.tryAdmit(heavy, NONE)]));
      admission.release(heavy);
      expect(woken.join()).to.equal("a,true,b,false");
    });
  }

  it("bounds what any number of light producers have under way", () => {
    expect(setUp().admitAll({ bytes: 32_768, edits: 0 }, NONE)).to.equal(768);
  });

  it("holds back only sends with keys while the index store is behind, and looks again without an apply", () => {
    const { index, timers, admission } = setUp();
    index.unwrittenEdits = 20_000;
    expect(admission.tryAdmit(SMALL, NONE)).to.equal(false);
    expect(admission.tryAdmit({ bytes: 1000, edits: 0 }, NONE)).to.equal(true);
    let admitted = false;
    admission.wait(() => (admitted = admission.tryAdmit(SMALL, NONE)));
    index.unwrittenEdits = 0;
    timers.shift()();
    expect(admitted).to.equal(true);
  });
});
