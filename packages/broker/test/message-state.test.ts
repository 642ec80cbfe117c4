import { encode, Retry } from "@ordomq/protocol";
import { expect } from "chai";
import { fromRetry, toReportedRetry, toRetry } from "../src/state/message-state.js";

const failed = { offset: 4, keyHash: 9, failures: 2, dueAtMs: 5000, delayMs: 1000, reason: "boom" };
const delivered = { ...failed, reason: "", receiptId: "receipt" };

/** Each shape that a checkpoint can hold. Nodes of several releases in one broker group must save the same bytes. */
const STORED = {
  "a consumer's failure": [failed, "awaitingRetry"],
  "a consumer's failure without a reason": [{ ...failed, reason: "" }, "awaitingRetry"],
  "a delivery to a simple consumer": [{ ...delivered, renewable: false }, "inFlight"],
  "a delivery to a POP push consumer": [{ ...delivered, renewable: true }, "inFlight"],
  "a POP receiver's failure": [{ ...delivered, reason: "boom", renewable: false }, "awaitingRetry"],
  "a released first delivery": [{ ...failed, failures: 0, delayMs: 0, reason: "" }, "awaitingRetry"],
  "a redrive": [{ ...failed, failures: 0, dueAtMs: 0, delayMs: 0, reason: "" }, "redriven"],
};

describe("a message's state in a checkpoint", () => {
  for (const [name, [retry, kind]] of Object.entries(STORED)) {
    it(`loads ${name} in the right state, and saves the same bytes`, () => {
      const bytes = encode(Retry, retry);
      const state = fromRetry(Retry.decode(bytes));
      expect(state.kind).to.equal(kind);
      expect(encode(Retry, toRetry(state))).to.deep.equal(bytes);
    });
  }

  it("shows an administrator no receipt", () => {
    expect(toReportedRetry(fromRetry(delivered))).to.include({ failures: 2, receiptId: undefined });
  });
});
