import { expect } from "chai";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { readWrapped } from "../src/envelope.js";
import { readIdentities, writeIdentity } from "../src/identity.js";

describe("the identity file", () => {
  it("has the JSON keys of the disk format, whatever the code calls them", async () => {
    const location = { disk: new MemoryDisk(), rootDirectory: "/store", logDirectory: "/store" };
    await location.disk.makeDirectory("/store");
    const identity = {
      storeId: "a",
      groupName: "shop",
      nodeId: "n0",
      clusterIdentity: { groupId: "g", clusterEpoch: 5, initialMembers: [{ nodeId: "n0", storeId: "a" }] },
      lastMembership: { index: 7, members: [{ id: "n1", address: "h:1", role: "reader" }] },
    };
    await writeIdentity(location, identity);
    expect(String(await readWrapped(location.disk, "/store/ordo.identity", "OMQI"))).to.equal(
      '{"storeId":"a","groupName":"shop","nodeId":"n0",' +
        '"founding":{"groupId":"g","incarnation":5,"founders":[{"nodeId":"n0","storeId":"a"}]},' +
        '"lastChange":{"index":7,"members":[{"id":"n1","address":"h:1","seat":"reader"}]}}',
    );
    expect(await readIdentities(location)).to.deep.equal({ identity, lost: [] });
  });
});
