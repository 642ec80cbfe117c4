/** Checks that `ordo store verify` rejects a backup that was interrupted. */
import { join } from "node:path";
import { copyLog } from "@ordomq/broker";
import { nodeDisk } from "@ordomq/commitlog";
import { expect } from "chai";
import { entries } from "../../packages/commitlog/test/support.js";
import { cleanups, failureOf, scratchDirectory } from "../support/basics.js";
import { launchOrdo } from "../support/processes.js";

describe("a backup that was cut short", () => {
  const defer = cleanups();

  it("fails ordo store verify", async () => {
    const rootDirectory = scratchDirectory(defer);
    const place = { disk: nodeDisk, rootDirectory, logDirectory: join(rootDirectory, "commitlog") };
    const pages = async function* () {
      yield { entries: entries(3) };
      throw new Error("the leader is gone");
    };
    const store = { ...place, segmentBytes: 1 << 20, groupName: "shop", newStoreId: "copy", repairable: false };
    await failureOf(copyLog(store, pages()));
    const { code, stdout } = await launchOrdo(defer, ["store", "verify", rootDirectory]).done;
    expect(stdout).to.contain("was cut short").and.not.contain("OK");
    expect(code).to.equal(1);
  });
});
