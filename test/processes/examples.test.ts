/** Runs each program in examples/ against `ordo dev`, and compares what it prints. */
import { readdirSync, readFileSync } from "node:fs";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { codeBlocksOf } from "../support/manual-code.js";
import { launch, launchOrdo, ROOT } from "../support/processes.js";

const OUTPUTS = {
  broadcast: ["cache-1 tea 3.50", "cache-2 tea 3.50"],
  clustering: ["together: 4 and 4 queues", "alone: 8 queues"],
  concurrent: ["resized 1000 photos"],
  "dead-letters": [
    "attempt 1: failed",
    "attempt 2: failed",
    "attempt 3: failed",
    "dead letter: the relay is down",
    "attempt 1: sent",
  ],
  dedup: ["duplicate: true, same message: true"],
  delayed: ["cancelled", "after 200 ms", "after level 1"],
  "event-sourcing": [
    "place: 20 accepted, 20 refused",
    "pay: 20 accepted, 20 refused",
    "refund: 5 accepted, 5 refused",
    "order-0 was last refunded",
    "rebuilt: 15 paid, 5 refunded",
    "the same as the projection that caught up: true",
    "ledger balance: 630",
  ],
  filters: ["refunds: shoes", "review: piano"],
  "look-ups": ["byId delivered", "byKey delivered", "byOffset delivered", "byTime delivered"],
  "orderly-by-key": ["account-2 opened", "account-2 funded", "account-1 opened", "account-1 funded"],
  pull: ["done: render", "again: render"],
  "queues-and-batches": ["spread over 4 queues", "chose queue 2", "side by side: true"],
  reset: ["from the evening: evening", "after the reset: morning"],
  "strict-order": ["order-17 created", "order-17 paid", "order-17 shipped"],
  transactions: ["user-1", "user-3"],
  unblock: ["queue 0 is blocked", "imported 2"],
};

describe("the guide to event sourcing", () => {
  it("shows only code of its example, and what that prints", () => {
    const example = readFileSync(`${ROOT}examples/event-sourcing.mjs`, "utf8");
    const blocks = codeBlocksOf("event-sourcing.md");
    expect(blocks).to.have.length.above(4);
    expect(blocks.filter((block) => !example.includes(block))).to.deep.equal([]);
    expect(readFileSync(`${ROOT}docs/event-sourcing.md`, "utf8")).to.contain(OUTPUTS["event-sourcing"].join("\n"));
  });
});

describe("examples, against ordo dev (long)", () => {
  const defer = cleanups(after);
  let address;

  before(async () => {
    const dev = launchOrdo(defer, ["dev", "--port", "0"]);
    defer(() => (dev.child.kill("SIGINT"), dev.done));
    await until("ordo dev is ready", () => dev.stdout.includes("Ready.") || dev.stderr);
    [address] = dev.stdout.match(/127\.0\.0\.1:\d+/);
  });

  for (const file of readdirSync(`${ROOT}examples`).filter((name) => name.endsWith(".mjs"))) {
    it(`${file} is listed, prints what it should, and can be run again`, async () => {
      expect(readFileSync(`${ROOT}examples/README.md`, "utf8")).to.contain(`(${file})`);
      const stdout = `${OUTPUTS[file.replace(".mjs", "")].join("\n")}\n`;
      for (let run = 0; run < 2; run++) {
        const { done } = launch(defer, process.execPath, [`${ROOT}examples/${file}`, address]);
        expect(await done).to.include({ stdout, stderr: "", code: 0 });
      }
    });
  }
});
