import { expect } from "chai";
import { AddressBook } from "../src/replication/peers/address-book.js";

describe("the address book", () => {
  it("of two running stores with one id, takes the one at the member's address, whichever came first", () => {
    const book = new AddressBook({ now: () => 0 }, new Map());
    const members = [{ id: "n3", address: "new:1", role: "voter" }];
    const [removed, added] = ["old", "new"].map((name) => ({ from: "n3", storeId: name, peerAddress: `${name}:1` }));
    book.onHello(removed, members);
    book.onKeepalive("n3", undefined);
    book.onHello(added, members);
    expect(() => book.onHello(removed, members)).to.throw("two nodes have the id n3");
    expect(book.get("n3").hello).to.equal(added);
  });
});
