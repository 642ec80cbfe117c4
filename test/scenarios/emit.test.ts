/** Tests what handlers and pull consumers emit, in virtual time. emit-outbox.test.ts tests the way to other broker groups. */
import { expect } from "chai";
import { setUpPipeline } from "../support/pipeline.js";

describe("emit", () => {
  for (const hosts of [["shop"], ["bank"], ["bank", "shop"]])
    it(`stores each message once and in order, on ${hosts.join(" and ")}`, async () => {
      const { cluster, order, join, expectRelayed } = await setUpPipeline(hosts);
      await cluster.run(order(50));
      const { errors } = await join("relay");
      await cluster.run(order(50));
      await expectRelayed();
      expect(errors).to.deep.equal([]);
    });
});
