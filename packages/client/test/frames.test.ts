import { unpackBatches } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { FrameBuilder } from "../src/producer/frame-builder.js";
import { LinkedList } from "../src/linked-list.js";
import { QueueSender } from "../src/producer/queue-sender.js";
import { ReadySenders } from "../src/producer/ready-senders.js";
import { Request, UnansweredRequests } from "../src/producer/unanswered-requests.js";

const MIB = 1024 * 1024;
const BYTES = Buffer.alloc(4 * MIB);
const DELAY = { by: { $case: "afterMs", value: 5 } };

/** A session's senders and frames, without its connection. */
function session({ takesPacked = true } = {}) {
  const unanswered = new UnansweredRequests();
  const ready = new ReadySenders(unanswered);
  const host = { markReady: (sender) => ready.add(sender), onQueueUsed() {} };
  const senders = [];
  const send = (queueId, { bytes = 10, lookupKeys = 0, schedule = null } = {}) => {
    senders[queueId] ??= new QueueSender({ topic: "orders", queueMapId: "map", queueId }, host, { onStored() {} });
    senders[queueId].enqueue({
      messageIds: ["m"],
      records: BYTES.subarray(0, bytes),
      dedupKeys: [],
      lookupKeys,
      schedule,
    });
  };
  const flush = () => {
    const frames = [];
    const options = { maxBodyBytes: Infinity, takesNewBatches: true, takesPacked, unanswered };
    const builder = new FrameBuilder({ ...options, send: (frame) => frames.push(frame) });
    ready.transmit(builder);
    builder.flush();
    return frames;
  };
  const answer = ({ requestId }) => unanswered.take(requestId).onResult({ stored: [{ offset: 0, duplicates: [] }] });
  return { send, flush, answer };
}

/** The batches of a frame, in the order in which the leader takes them. */
const batchesOf = ({ packed, batches }) => [...(packed ? unpackBatches(packed) : []), ...batches];
const queuesOf = (frames) => frames.flatMap(batchesOf).map(({ queue }) => queue.queueId);

describe("a producer's frames", () => {
  it("carry the batches of 1,000 queues together, and name their topic once", () => {
    const { send, flush } = session();
    for (let queueId = 0; queueId < 1000; queueId++) send(queueId, { bytes: 5 });
    const frames = flush();
    expect(frames.map(({ packed }) => [packed.queueMaps.length, packed.counts.length])).to.deep.equal([[1, 1000]]);
  });

  it("are not packed for a leader that has not offered it", () => {
    const { send, flush } = session({ takesPacked: false });
    for (const queueId of [0, 0, 1]) send(queueId);
    const [{ packed, batches }] = flush();
    expect([packed, batches.map(({ records }) => records.length)]).to.deep.equal([undefined, [20, 10]]);
  });

  it("keep each queue's batches in order, whichever of them can be packed", () => {
    const sends = fc.array(fc.tuple(fc.nat(2), fc.constantFrom(null, DELAY, "transaction"), fc.nat(MIB / 4)));
    const check = (all) => {
      const { send, flush } = session();
      for (const [queueId, schedule, bytes] of all) send(queueId, { schedule, bytes });
      const next = [0, 0, 0];
      for (const { queue, firstSequence, count } of flush().flatMap(batchesOf)) {
        expect(firstSequence).to.equal(next[queue.queueId]);
        next[queue.queueId] += count;
      }
      expect(next[0] + next[1] + next[2]).to.equal(all.length);
    };
    fc.assert(fc.property(sends, check), propertyRuns(100));
  });

  it("are closed, as a batch is, at 2,000 look-up keys", () => {
    const { send, flush } = session();
    const counts = () => flush().map((frame) => batchesOf(frame).map(({ count }) => count));
    for (let i = 0; i < 70; i++) send(0, { lookupKeys: 64 });
    expect(counts()).to.deep.equal([[32], [32], [6]]);
    for (let queueId = 0; queueId < 40; queueId++) send(queueId, { lookupKeys: 64 });
    expect(counts().map(({ length }) => length)).to.deep.equal([32, 8]);
  });

  it("take the small sends before a large one out ahead of it", () => {
    const { send, flush } = session();
    send(0);
    send(0, { bytes: MIB });
    expect(flush().map((frame) => batchesOf(frame).map(({ records }) => records.length))).to.deep.equal([[10], [MIB]]);
  });

  it("take a small send past a window that another queue's large sends have filled", () => {
    const { send, flush, answer } = session();
    for (let i = 0; i < 6; i++) send(0, { bytes: 4 * MIB });
    const [first, second, ...more] = flush().flatMap(batchesOf);
    expect(more).to.have.length(0);
    send(1);
    expect(queuesOf(flush())).to.deep.equal([1]);
    answer(first);
    expect(queuesOf(flush()), "a large send waits for the last while small ones are sent").to.deep.equal([]);
    answer(second);
    const [third, ...others] = flush().flatMap(batchesOf);
    expect(others, "a small send may still come before this one is answered").to.have.length(0);
    answer(third);
    expect(queuesOf(flush()), "two go out again once the small ones have stopped").to.deep.equal([0, 0]);
  });

  it("let no small sends starve a large one", () => {
    const { send, flush, answer } = session();
    for (let i = 0; i < 100; i++) send(0, { bytes: MIB / 4 });
    const inFlight = flush().flatMap(batchesOf);
    expect(inFlight).to.have.length(32);
    send(1, { bytes: 4 * MIB });
    const later = inFlight.slice(0, 2).flatMap((batch) => (answer(batch), flush()));
    expect(queuesOf(later)).to.deep.equal([0, 1]);
  });
});

describe("UnansweredRequests", () => {
  const requestOf = (bytes, count) => new Request(() => {}, { bytes, firstSequence: 0, count });

  it("gives each request back once, in any order, and none of an earlier connection", () => {
    const unanswered = new UnansweredRequests();
    const lost = unanswered.add(requestOf(7, 0));
    unanswered.clear();
    const ids = Array.from({ length: 5000 }, (_, count) => unanswered.add(requestOf(1, count)));
    const order = [...ids.keys()].map((i) => i ^ 7);
    expect(order.map((i) => unanswered.take(ids[i]).count)).to.deep.equal(order);
    expect([lost, ...ids, 10_000].filter((id) => unanswered.take(id) !== null)).to.deep.equal([]);
    expect(unanswered.empty).to.equal(true);
  });
});

describe("LinkedList", () => {
  it("keeps the values that a Set would, in the same order", () => {
    const check = (steps) => {
      const [list, set, links] = [new LinkedList(), new Set(), []];
      for (const [kind, n] of steps) {
        if (kind === "add") set.add(links.push(list.add(links.length)) - 1);
        else if (kind === "shift") set.delete(list.shift());
        else expect(list.delete(links[n] ?? null)).to.equal(set.delete(n));
        expect([list.size, list.first, list.toArray()]).to.deep.equal([set.size, [...set][0], [...set]]);
      }
    };
    fc.assert(
      fc.property(
        fc.array(fc.tuple(fc.constantFrom("add", "add", "shift", "delete"), fc.nat(4)), { size: "medium" }),
        check,
      ),
      propertyRuns(50),
    );
  });
});
