/** Tests which error and outcome a call to a broker group reports when a node refuses it. */
import { BrokerDefinition, BrokerGroupRoute, OrdoError } from "@ordomq/protocol";
import { systemClock as clock, systemRandomness as random } from "@ordomq/runtime";
import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { BrokerGroup } from "../src/broker-group.js";
import { Lifetime } from "../src/retry.js";

const blank = (codec) => codec.decode(Buffer.alloc(0));

describe("a caller that is refused", () => {
  /** A master and a slave, which fail each call with the code that `codeAt` gives. */
  const groupOf = (codeAt) => {
    const members = ["master", "slave"].map((name) => ({ nodeId: name, address: name }));
    const call = async (address, method) => {
      if (method !== BrokerDefinition.methods.getStatus) throw new OrdoError(codeAt(address), "no");
      return { ...blank(method.responseType), brokerName: "shop", members, serving: address === "master" };
    };
    const group = new BrokerGroup("shop", { clock, random, network: { call } }, new Lifetime(clock), () => {});
    group.updateRoute({ ...blank(BrokerGroupRoute), members });
    return group;
  };

  for (const code of ["PERMISSION_DENIED", "LIMIT_EXCEEDED"]) {
    it(`with ${code} learns nothing of an attempt whose answer was lost`, async () => {
      const codes = ["UNAVAILABLE"];
      const group = groupOf(() => codes.pop() ?? code);
      for (const outcome of ["unknown", "refused"]) {
        const error = await failureOf(group.call(BrokerDefinition.methods.decide, {}, clock.now() + 5000));
        expect(error).to.include({ code, outcome });
      }
    });
  }

  it("by one replica does not wait for another that is down", async () => {
    const group = groupOf((address) => (address === "master" ? "UNAVAILABLE" : "PERMISSION_DENIED"));
    const error = await failureOf(group.callReplica(BrokerDefinition.methods.read, {}, clock.now() + 5000));
    expect(error.code).to.equal("PERMISSION_DENIED");
  });
});
