import { expect } from "chai";
import { cleanups } from "../../../test/support/basics.js";
import { launch, ROOT } from "../../../test/support/processes.js";
import { freePort } from "../src/index.js";

const COUNT = 200;

describe("free ports", () => {
  const defer = cleanups();

  it("are not given to two processes, although nothing listens on them yet", async () => {
    const own = await Promise.all(Array.from({ length: COUNT }, freePort));
    const program = `
      import { freePort } from "./dist/local-cluster/src/free-ports.js";
      console.log(JSON.stringify(await Promise.all(Array.from({ length: ${COUNT} }, freePort))));`;
    const { stdout } = await launch(defer, process.execPath, ["--input-type=module", "-e", program], { cwd: ROOT })
      .done;
    expect(new Set([...own, ...JSON.parse(stdout)]).size).to.equal(2 * COUNT);
  });
});
