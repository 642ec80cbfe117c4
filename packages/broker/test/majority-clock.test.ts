import { expect } from "chai";
import { MajorityClock } from "../src/replication/peers/majority-clock.js";

const NOW_MS = 1_000_000;

/** The clock of a node whose two peers seem to be this far behind it. */
function withPeersBehind(byMs) {
  const clock = new MajorityClock({ now: () => 0, wallNow: () => NOW_MS });
  clock.voters = ["a", "b"];
  for (const id of clock.voters) clock.observe(id, NOW_MS - byMs);
  return clock;
}

describe("the uncertainty of a timestamp", () => {
  it("covers the delay of a slow link, so that nothing expires early", () => {
    const clock = withPeersBehind(300);
    expect(clock.now() + clock.uncertaintyOf(clock.now())).to.equal(NOW_MS);
  });

  it("leaves out a local clock that is far ahead of the others", () => {
    const clock = withPeersBehind(3_600_000);
    expect(clock.uncertaintyOf(clock.now())).to.equal(0);
  });
});
