/** Gives the checkers of the workload `resize` histories that they must pass, and histories that they must fail. */
import { describeChecker, KeyHistoryBuilder, positionOf } from "./key-history-builder.js";

const BOTH = [
  { brokerName: "a", queues: 1 },
  { brokerName: "b", queues: 2 },
];

/** Resets the consumer group "r" to these offsets of the queues 0 and 100. `meanwhile` runs before the answer. */
function reset(h, id, epoch, [first, second] = [0, 0], meanwhile = () => {}) {
  h.add("groupReset", { id, audience: "r" });
  meanwhile();
  const queues = [
    { queue: 0, offset: first, epoch },
    { queue: 100, offset: second, epoch },
  ];
  return h.add("groupWasReset", { id, queues });
}

const inEpoch = (epoch) => ({ audience: "r", epoch });
const consumeAgain = (h, ...values) => h.drop("consumed", { audience: "g" }).consume(values);
const consumeByAll = (h, ...values) => h.consume(values).consume(values, inEpoch(2));

/** The key has messages 10 and 20 in queue 0, and then 30 and 40 in a queue of the second broker group. */
function build() {
  const h = new KeyHistoryBuilder("resize", ["g", "r"]).write(10, 0).write(20, 0).write(30, 100).write(40, 100);
  h.consume([10, 20, 30, 40]).consume([10, 20, 30, 40], inEpoch(1));
  reset(h, 0, 2).consume([10, 20, 30, 40], inEpoch(2));
  for (const brokerName of ["a", "b"]) h.add("topicCopy", { topic: "a", brokerName, shards: BOTH });
  return h.read("readKey", [10, 20, 30, 40]).read("readTopic", [10, 20, 30, 40]);
}

describeChecker("resize", build, {
  passes: {
    "a redelivery within a queue": (h) => h.consume([30, 40], { epoch: 2 }),
    "a paused consumer that goes on after its successor": (h) =>
      consumeAgain(h, 10).consume([20], { epoch: 2 }).consume([30]).consume([20]).consume([40]),
    "a send of unknown outcome that is not stored": (h) => h.begin(50).fail(50, "unknown", "DEADLINE_EXCEEDED"),
    "deliveries of an older epoch during a reset": (h) =>
      reset(h, 1, 3, [0, 0], () => h.consume([10], inEpoch(3)).consume([40], inEpoch(2))).consume(
        [20, 30, 40],
        inEpoch(3),
      ),
    "a reset that skips the first queue": (h) => reset(h, 1, 3, [21, 0]).consume([30, 40], inEpoch(3)),
    "a read after a position": (h) => h.read("readKey", [30, 40], { after: positionOf(20) }),
    "a read that gave up": (h) => h.read("readTopic", [10], { complete: false }),
    "a read that lacks a concurrent send": (h) =>
      consumeByAll(h.read("readKey", [10, 20, 30, 40], { meanwhile: () => h.write(50, 100) }), 50),
    "a broker group that has no copy of a topic that it does not host": (h) =>
      h
        .set("topicCopy", { brokerName: "a" }, { shards: BOTH.slice(0, 1) })
        .set("topicCopy", { brokerName: "b" }, { shards: [] }),
  },
  failures: {
    "a new queue that is consumed before its predecessor": [(h) => consumeAgain(h, 10, 30, 20, 40), "reordering"],
    "a message that overtakes a failed one": [
      (h) => consumeAgain(h, 10).consume([20], { succeeds: false }).consume([30, 40]),
      "reordering",
      "never delivered",
    ],
    "a redelivery from a queue that the key has left": [(h) => h.consume([20], { epoch: 2 }), "reordering"],
    "a reset after which a queue does not wait again": [
      (h) => reset(h, 1, 3).consume([30, 40, 10, 20], inEpoch(3)),
      "reordering",
    ],
    "a reset that does not replay a queue": [(h) => reset(h, 1, 3).consume([10, 20], inEpoch(3)), "never delivered"],
    "a replay that misses a retired queue": [(h) => consumeAgain(h, 30, 40), "reordering", "never delivered"],
    "an acknowledged message that is gone": [(h) => h.begin(50).ack(50), "lost write"],
    "a delivered message that is gone": [(h) => h.begin(50).consume([50]), "lost write"],
    "a message in both the old and the new queue": [
      (h) => h.store(40, { queue: 1, position: positionOf(41) }),
      "duplicate",
      "never delivered",
      "wrong key history",
    ],
    "a refused message that is stored": [
      (h) => h.set("written", { value: 40 }, { outcome: "refused" }),
      "refused write seen",
    ],
    "a message that nobody sent": [(h) => h.drop("write", { value: 40 }), "corrupt message"],
    "a receipt with another position": [(h) => h.set("written", { value: 30 }, { position: "0031" }), "wrong position"],
    "a delivery with another position": [(h) => h.set("consumed", { value: 30 }, { position: "" }), "wrong position"],
    "positions that fall within a queue": [(h) => h.set("stored", { value: 30 }, { offset: 41 }), "wrong position"],
    "a position that falls below an acknowledged one": [
      (h) => consumeByAll(h.write(60, 100).write(50, 100), 50, 60),
      "reordering",
    ],
    "a pipelined send that overtakes the one before it": [
      (h) => consumeByAll(h.begin(60).write(50, 100, { behind: 60 }).ack(60).store(60, { queue: 100 }), 50, 60),
      "reordering",
    ],
    "a pipelined send that is stored without the one before it": [
      (h) => consumeByAll(h.begin(50).write(60, 100, { behind: 50 }), 60),
      "gap within a key",
    ],
    "a history that lacks its first queue": [(h) => h.read("readKey", [30, 40]), "wrong key history"],
    "a history that lacks its end": [(h) => h.read("readKey", [10, 20, 30]), "wrong key history"],
    "a history that repeats the position that it should follow": [
      (h) => h.read("readKey", [20, 30, 40], { after: positionOf(20) }),
      "wrong key history",
    ],
    "a follower of the topic that reorders a key": [
      (h) => h.read("readTopic", [10, 30], { complete: false }),
      "wrong key history",
    ],
    "broker groups that disagree on the queues": [
      (h) => h.set("topicCopy", { brokerName: "b" }, { shards: BOTH.slice(0, 1) }),
      "unfinished resize",
    ],
  },
  gaps: {
    "no resize moved a key to another queue": (h) => h.all("stored").forEach((stored) => (stored.queue = 0)),
    "no key moved to another broker group": (h) => {
      for (const place of [...h.all("stored"), ...h.all("groupWasReset")[0].queues])
        place.queue = Math.min(1, place.queue);
    },
    "no consumer group was reset": (h) => h.drop("groupReset").drop("groupWasReset").drop("consumed", inEpoch(2)),
    "no readKey came to its end": (h) => h.drop("keyRead", { by: "readKey" }),
  },
});
