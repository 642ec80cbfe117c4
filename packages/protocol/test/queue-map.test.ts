import { parseAddress, parseAddressList } from "@ordomq/transport";
import { expect } from "chai";
import { planTopic, slotOfKey } from "../src/index.js";

describe("layouts", () => {
  it("never change where a key goes, or a layout's id", () => {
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

describe("addresses", () => {
  it("may hold host names and IPv6 addresses, with stray spaces and separators", () => {
    expect(parseAddressList(" my-host.example:1; [::1]:2 ,::1:2;10.0.0.1:3;")).to.deep.equal([
      "my-host.example:1",
      "[::1]:2",
      "10.0.0.1:3",
    ]);
  });

  it("need a host and a port", () => {
    for (const address of ["host", ":80", "host:0", "host:65536", "http://host:80", "a b:1", "[host:1"]) {
      expect(() => parseAddress(address), address).to.throw("is not an address");
    }
  });
});
