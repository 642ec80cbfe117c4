import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { BlockedSends } from "../src/producer/blocked-sends.js";
import { KeyTable } from "../src/producer/key-table.js";
import { TimeSlicer } from "../src/time-slicer.js";
import { ManualClock } from "./support.js";

const KEY = { topic: "orders", orderKey: "a" };

/** The send with the dedup key "failed" has blocked the key, and the one with "behind" was pending behind it. */
function blockedKey({ stored = [], freeBytes = Infinity } = {}) {
  const clock = new ManualClock();
  const keys = new KeyTable(KEY.topic);
  const key = keys.admit(KEY.orderKey);
  const events = [];
  key.undecided.add({ serial: 2, dedupKeys: ["behind"] });
  keys.block(key, { serial: 1, dedupKeys: ["failed"] }, new OrdoError("DEADLINE_EXCEEDED", "no leader"));
  const blockedSends = new BlockedSends({
    clock,
    timeSlicer: new TimeSlicer(clock),
    findStored: (_, dedupKeys) =>
      stored instanceof Error
        ? Promise.reject(stored)
        : Promise.resolve(new Map(dedupKeys.filter((each) => stored.includes(each)).map((each) => [each, {}]))),
    freeBytes: () => freeBytes,
    blockOf: () => key.block,
    accept: ({ dedupKeys }) => {
      keys.admit(KEY.orderKey, dedupKeys);
      events.push(`${dedupKeys} sent`);
    },
  });
  const add = (dedupKey) =>
    blockedSends.add(KEY, {
      messageIds: [dedupKey],
      dedupKeys: [dedupKey],
      records: Buffer.alloc(10),
      resolve: () => events.push(`${dedupKey} duplicate`),
      reject: ({ code, outcome }) => events.push(`${dedupKey} ${code} ${outcome}`),
    });
  /** Makes the sends in one turn of the event loop, and resolves with what became of them. */
  const send = async (...dedupKeys) => {
    dedupKeys.forEach(add);
    await clock.runPending();
    expect([blockedSends.bytes, blockedSends.has(KEY)]).to.deep.equal([0, false]);
    return events.splice(0);
  };
  return { blockedSends, key, add, send };
}

describe("BlockedSends", () => {
  it("passes on resends of the missing messages in their order, and then new messages", async () => {
    const { send, key } = blockedKey();
    expect(await send("failed", "behind", "new")).to.deep.equal(["failed sent", "behind sent", "new sent"]);
    expect(key.block).to.equal(null);
  });

  it("refuses a resend that would overtake a missing message", async () => {
    expect(await blockedKey().send("behind")).to.deep.equal(["behind KEY_BLOCKED refused"]);
  });

  it("resolves a replay of a message that is stored already, and leaves the key blocked", async () => {
    const { send, key } = blockedKey({ stored: ["earlier"] });
    expect(await send("earlier")).to.deep.equal(["earlier duplicate"]);
    expect(key.block.expectsNext(["failed"])).to.equal(true);
  });

  it("refuses a new message that was sent before its caller could know of a refusal ahead of it", async () => {
    expect(await blockedKey().send("early", "failed", "behind", "new")).to.deep.equal([
      "early KEY_BLOCKED refused",
      "failed sent",
      "behind sent",
      "new KEY_BLOCKED refused",
    ]);
  });

  it("refuses a replay if the brokers cannot be asked", async () => {
    const { send } = blockedKey({ stored: new Error("no leader") });
    expect(await send("earlier")).to.deep.equal(["earlier KEY_BLOCKED refused"]);
  });

  it("buffers no more than the producer's memory allows", async () => {
    const { send } = blockedKey({ freeBytes: 600 });
    expect(await send("failed", "behind")).to.deep.equal(["behind KEY_BLOCKED refused", "failed sent"]);
  });

  it("refuses all waiting sends for resume", async () => {
    const { blockedSends, add, send } = blockedKey();
    add("failed");
    void blockedSends.refuseAll(KEY);
    expect(await send()).to.deep.equal(["failed KEY_BLOCKED refused"]);
  });
});
