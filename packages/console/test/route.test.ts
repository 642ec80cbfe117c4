import { expect } from "chai";
import * as fc from "fast-check";
import { hrefOf, parseRoute } from "../web/route.js";

describe("the console's routes", () => {
  it("leave out an empty query, and values that are undefined", () => {
    expect(hrefOf("topics")).to.equal("#/topics");
    expect(hrefOf("message", { topic: "t", messageId: undefined, offset: 0 })).to.equal("#/message?topic=t&offset=0");
  });

  it("lead to the cluster page when the fragment is empty", () => {
    for (const hash of ["", "#", "#/"]) expect(parseRoute(hash)).to.deep.equal({ page: "cluster", query: {} });
  });

  it("carry any text unchanged", () => {
    const roundTrip = (value) =>
      void expect(parseRoute(hrefOf("messages", { value }))).to.deep.equal({ page: "messages", query: { value } });
    for (const value of ["%DLQ%billing", "a&b=c?", "#/topics", "1+1 2", "two\nlines"]) roundTrip(value);
    fc.assert(fc.property(fc.string({ unit: "binary" }), roundTrip), { seed: 1 });
  });
});
