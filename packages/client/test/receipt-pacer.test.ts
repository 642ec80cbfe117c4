import { expect } from "chai";
import { manualClock } from "../../runtime/test/manual-clock.js";
import { ReceiptPacer, SLICE_MESSAGES } from "../src/producer/receipt-pacer.js";
import { Request, UnansweredRequests } from "../src/producer/unanswered-requests.js";

function setUp() {
  const clock = manualClock();
  const unanswered = new UnansweredRequests();
  const pacer = new ReceiptPacer(clock, unanswered, () => {});
  const offsets = [];
  /** Sends batches with these numbers of messages, and answers them in one reply. A batch's offset is its request id. */
  const answer = (...counts) => {
    const onResult = ({ stored }) => offsets.push(stored[0].offset);
    const requestIds = counts.map((count) => unanswered.add(new Request(onResult, { count })));
    pacer.add({ requestIds, offsets: requestIds });
  };
  return { clock, pacer, offsets, answer };
}

describe("ReceiptPacer", () => {
  const half = SLICE_MESSAGES / 2;

  it("delivers small replies at once", () => {
    const { pacer, offsets, answer } = setUp();
    answer(1);
    pacer.add({ requestIds: [], offsets: [] });
    pacer.add({ requestIds: [1, 99], offsets: [7, 7] });
    answer(60, 4);
    expect(offsets).to.deep.equal([1, 2, 3]);
  });

  it("delivers large replies in order, with a slice in every other turn", () => {
    const { clock, offsets, answer } = setUp();
    answer(half, half, half);
    answer(half, 1);
    const delivered = Array.from({ length: 5 }, () => [offsets.length, clock.runDeferred()][0]);
    expect(delivered).to.deep.equal([2, 2, 4, 4, 5]);
    answer(1);
    expect(offsets).to.deep.equal([1, 2, 3, 4, 5, 6]);
  });

  it("delivers all that waits when it is told to", () => {
    const { pacer, offsets, answer } = setUp();
    answer(half, half, half, half, half);
    pacer.deliverAll();
    expect(offsets).to.deep.equal([1, 2, 3, 4, 5]);
  });
});
