import { expect } from "chai";
import { parseAddress, parseAddressList } from "../src/index.js";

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
