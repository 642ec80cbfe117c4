import { StoreError } from "@ordomq/commitlog";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns, seededRandom } from "../../../test/support/basics.js";
import { byteEdit, Mutator } from "../../../test/support/mutate.js";
import { topicOf } from "../../../test/support/valid-requests.js";
import { decodeEntry, encodeShared, encodeSingle } from "../src/state/entry-data.js";
import { StateMachine } from "../src/state/state-machine.js";

const billing = { group: "billing", topic: "orders", instance: "" };
const lane = { sessionId: "s", topic: "orders", queueMapId: topicOf("orders").queueMapId, queueId: 0 };
const lease = { queueId: 0, epoch: 1 };
const numbers = { firstSequence: 0, count: 9, resolvedBelow: 0 };
const ENTRIES = Object.entries({
  createTopic: topicOf("orders"),
  openProducer: { sessionId: "s" },
  storeBatch: { ...lane, ...numbers, dueAtMs: [], transactionGroup: "", duplicates: [] },
  updateGroup: { group: "billing", maxRetries: 3, clearMaxRetries: false },
  subscribe: { ...billing, start: "first", offsets: [] },
  assignQueues: { ...billing, assignments: [{ queueId: 0, owner: "me" }] },
  acknowledge: {
    ...billing,
    consumerId: "me",
    acks: [{ ...lease, nextOffset: 1, ranges: [4, 6] }],
    failures: [{ ...lease, offset: 2, attempt: 1, keyHash: 7, delayMs: 5, reason: "no" }],
  },
  deleteTopic: { topic: "gone", revision: 3 },
}).map(([$case, value]) => encodeSingle({ timeMs: 1 }, { $case, value }));

/** Every verdict must turn up. */
function check(property, ...arbitraries) {
  const verdicts = new Set();
  const run = (...values) => {
    try {
      property(...values);
      verdicts.add("read");
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      verdicts.add(error.code);
    }
  };
  fc.assert(fc.property(...arbitraries, run), propertyRuns(500));
  expect([...verdicts]).to.have.members(["read", "STORE_DAMAGED", "STORE_TOO_NEW"]);
}

describe("the state machine: malformed bytes", () => {
  it("a spoilt checkpoint is refused in plain words, or gives a state that can be saved and read again", () => {
    const state = new StateMachine("shop", null);
    ENTRIES.forEach((data, i) => state.apply(i + 1, decodeEntry(data), () => {}));
    const saved = Buffer.from(state.save());
    const { seed } = propertyRuns(0);
    const mutator = new Mutator(seed, seededRandom(seed), []);
    const property = (edit, byField) => {
      const spoilt = byField ? Buffer.concat([saved.subarray(0, 1), mutator.message(saved.subarray(1))]) : edit(saved);
      const again = new StateMachine("shop", spoilt).save();
      expect(() => new StateMachine("shop", again)).to.not.throw();
    };
    check(property, byteEdit, fc.boolean());
  });

  it("a spoilt entry is refused in plain words, or has changes", () => {
    const property = (data, edit) => {
      for (const { change } of decodeEntry(edit(data)).operations) expect(change.$case).to.be.a("string");
    };
    const operations = ENTRIES.flatMap((data) => [...decodeEntry(data).operations, ...decodeEntry(data).operations]);
    check(property, fc.constantFrom(...ENTRIES), byteEdit);
    check(property, fc.constant(encodeShared(decodeEntry(ENTRIES[0]), operations)), byteEdit);
  });
});
