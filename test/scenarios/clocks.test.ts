/** Tests timestamps after the clocks of a whole broker group were wrong, in virtual time. */
import { expect } from "chai";
import { bodies, setUp } from "../support/orders.js";

const HOUR = 3_600_000;

async function withClocks(settings = {}) {
  const scene = await setUp(1, settings);
  const { cluster, admin } = scene;
  const now = () => cluster.client.process.environment.clock.wallNow();
  const setClocks = async (skewMs, nodes = cluster.nodes) => {
    for (const node of nodes) node.process.wallSkewMs = skewMs;
    await cluster.pass(1000);
  };
  /** Returns a time just before the send. */
  const send = async (body, more = {}) => {
    await cluster.pass(10);
    const beforeMs = now();
    await cluster.pass(10);
    await scene.send(1, () => ({ body, keys: ["k"], ...more }));
    return beforeMs;
  };
  const from = async (timeMs) => bodies(await admin("readMessages", { topic: "orders", queueId: 0, from: timeMs }));
  const warnings = () => cluster.nodes.flatMap((node) => node.logged(/clocks have been set back/));
  return { ...scene, now, setClocks, send, from, warnings };
}

describe("after all clocks were wrong and have been corrected", () => {
  for (const how of ["while running", "while stopped"]) {
    it(`8 hours ahead, ${how}: new messages get true times, and starts, resets and look-ups find them`, async () => {
      const { cluster, admin, join, setClocks, send, from, warnings, failOver } = await withClocks();
      const oldMs = await send("old");
      await setClocks(8 * HOUR);
      const fastMs = await send("fast");
      if (how === "while running") {
        await setClocks(0);
      } else {
        await cluster.run(Promise.all(cluster.nodes.map((node) => node.stop())));
        await cluster.startNodes(cluster.nodes);
        await cluster.leader();
      }
      const [firstMs, secondMs] = [await send("first"), await send("second")];
      expect(warnings()).to.have.length(1);
      await failOver();

      const all = await cluster.readAll();
      expect(all[3].storedAtMs - secondMs).to.be.within(0, 50);
      expect(await from(oldMs)).to.deep.equal(["old", "fast", "first", "second"]);
      expect(await from(fastMs)).to.deep.equal(["fast", "first", "second"]);
      expect(await from(firstMs)).to.deep.equal(["first", "second"]);
      expect(await from(secondMs + HOUR)).to.deep.equal([]);
      const found = await admin("findMessages", { topic: "orders", key: "k", from: firstMs, to: secondMs + 1000 });
      expect(bodies(found)).to.deep.equal(["first", "second"]);
      const { got } = await join("late", undefined, { from: secondMs });
      await cluster.pass(500);
      await admin("resetOffset", { group: "billing", topic: "orders", to: firstMs });
      await cluster.pass(500);
      expect(bodies(got)).to.deep.equal(["second", "first", "second"]);
    });
  }

  it("the correction stands although the group is idle until its clocks pass the wrong times", async () => {
    const { cluster, setClocks, send, from } = await withClocks();
    await setClocks(60_000);
    await send("fast");
    await setClocks(0);
    const firstMs = await send("first");
    await cluster.pass(90_000);
    await send("second");
    expect(await from(firstMs)).to.deep.equal(["first", "second"]);
  });

  it("years behind: nothing expires for it, and earlier messages are found by their times", async () => {
    const { cluster, admin, setClocks, send, from } = await withClocks({ deleteWhen: "*", cleanResourceInterval: 500 });
    await send("older");
    const oldMs = await send("old");
    await setClocks(-100_000 * HOUR);
    for (let i = 0; i < 8; i++) await send("slow", { properties: { filler: "x".repeat(20_000) } });
    await setClocks(0);
    const newMs = await send("new");
    await cluster.pass(3000);
    expect((await admin("topicStatus", { topic: "orders" }))[0].minOffset).to.equal(0);
    expect(await from(oldMs)).to.deep.equal(["old", ...Array(8).fill("slow"), "new"]);
    expect(await from(newMs)).to.deep.equal(["new"]);
  });

  it("behind for longer than their error: earlier messages are found by their times", async () => {
    const { cluster, setClocks, send, from } = await withClocks();
    const oldMs = await send("old");
    await setClocks(-60_000);
    await cluster.pass(90_000);
    await setClocks(0);
    await send("new");
    expect(await from(oldMs)).to.deep.equal(["old", "new"]);
  });

  it("a dedup key that was stored meanwhile lasts its window, and so does a new one, no longer", async () => {
    const { cluster, setClocks, send, from } = await withClocks({ dedupWindowMs: 20_000 });
    await setClocks(-25 * HOUR);
    await send("slow", { dedupKey: "slow" });
    await setClocks(0);
    await send("again", { dedupKey: "slow" });
    await setClocks(8 * HOUR);
    await setClocks(0);
    await send("new", { dedupKey: "new" });
    await cluster.pass(85_000);
    await send("later", { dedupKey: "new" });
    expect(await from("first")).to.deep.equal(["slow", "new", "later"]);
  });

  it("a minority's clock sets nothing back, and neither does any while maxLogFormat is 3", async () => {
    const free = await withClocks();
    await free.setClocks(-8 * HOUR, [await free.cluster.leader()]);
    const sentMs = await free.send("a");
    expect((await free.cluster.readAll())[0].storedAtMs - sentMs).to.be.within(-50, 50);
    const oldFormat = await withClocks({ maxLogFormat: 3 });
    await oldFormat.setClocks(8 * HOUR);
    await oldFormat.send("fast");
    await oldFormat.setClocks(0);
    await oldFormat.send("a");
    const [fast, next] = await oldFormat.cluster.readAll();
    expect(next.storedAtMs).to.be.at.least(fast.storedAtMs);
    expect([...free.warnings(), ...oldFormat.warnings()]).to.deep.equal([]);
  });
});
