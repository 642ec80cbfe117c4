/** Tests that a delayed message survives the loss of its record in the timer index, in virtual time. */
import { expect } from "chai";
import { bodies, setUp } from "../support/orders.js";

const TIMER_KEY = Buffer.from("t").toString("hex");
const EXPIRING = { fileReservedTime: (2 / 3600).toFixed(6), deleteWhen: "*", cleanResourceInterval: 100 };

/** Deletes the soonest timer from the leader's index. */
async function loseTimer(cluster) {
  const { pairs } = (await cluster.leader()).index;
  pairs.delete([...pairs.keys()].filter((key) => key.startsWith(TIMER_KEY)).toSorted()[0]);
}

describe("a timer that vanishes from the leader's index", () => {
  it("is restored in time, though other timers are left", async () => {
    const { cluster, send } = await setUp();
    await send(2, (i) => ({ delayMs: [5000, 900_000][i] }));
    await cluster.pass(300);
    await loseTimer(cluster);
    await cluster.pass(5000);
    expect(bodies(await cluster.readAll())).to.deep.equal(["0"]);
  });

  // Retention then comes before the scrub's next step.
  it("just before its entry expires does not take the message with it", async () => {
    const { cluster, send } = await setUp(1, EXPIRING);
    await send(2, (i) => ({ delayMs: [6000, 900_000][i] }));
    for (let i = 0; i < 10; i++) await send(1, () => ({ body: Buffer.alloc(10_000) }));
    await cluster.pass(2050);
    await loseTimer(cluster);
    await cluster.pass(4500);
    expect(bodies(await cluster.readAll())).to.include("0");
  });
});
