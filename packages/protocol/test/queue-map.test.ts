import { expect } from "chai";
import { planTopic, slotOfKey } from "../src/index.js";

describe("queue maps", () => {
  it("never change where a key goes, or their own ids", () => {
    expect(["order-17", "order-18", "订单", "k"].map((key) => slotOfKey(key, 1000))).to.deep.equal([
      120, 118, 224, 446,
    ]);
    const shards = [
      { brokerName: "b", queues: 8 },
      { brokerName: "a", queues: 4 },
    ];
    expect(planTopic("orders", "strict", shards).queueMapId).to.equal("f6808855e395e4ea");
  });

  it("spread similar keys evenly", () => {
    for (const slots of [2, 7, 8, 64]) {
      const counts = Array(slots).fill(0);
      for (let i = 0; i < slots * 1000; i++) counts[slotOfKey(`order-${i}`, slots)]++;
      for (const count of counts) expect(count).to.be.within(880, 1120);
    }
  });
});
