/** Checks that `ordo store verify` rejects a first backup that was interrupted. */
import { loadStoreTools } from "@ordomq/server";
import { expect } from "chai";
import { entries } from "../../packages/commitlog/test/support.js";
import { cleanups, failureOf, scratchDirectory } from "../support/basics.js";
import { launchOrdo } from "../support/processes.js";

const gone = () => Promise.reject(new Error("the leader is gone"));

describe("a backup that was cut short", () => {
  const defer = cleanups();

  it("fails ordo store verify", async () => {
    const directory = scratchDirectory(defer);
    const page = { snapshot: undefined, throughIndex: 5, groupId: "shop-1", topics: [] };
    const readLog = async ({ fromIndex }) => (fromIndex > 1 ? gone() : { ...page, entries: entries(3 * fromIndex) });
    const { writeBackup } = await loadStoreTools();
    const error = await failureOf(writeBackup({ brokerName: "shop", readLog, readArchive: gone }, { directory }));
    expect(error.message).to.equal("the leader is gone");
    const { code, stdout } = await launchOrdo(defer, ["store", "verify", directory]).done;
    expect(stdout).to.contain("was cut short").and.not.contain("OK");
    expect(code).to.equal(1);
  });
});
