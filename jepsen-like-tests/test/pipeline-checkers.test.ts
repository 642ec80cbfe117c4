/** Gives the checkers of the workload `pipeline` histories that they must pass, and histories that they must fail. */
import { describeChecker, KeyHistoryBuilder, positionOf } from "./key-history-builder.js";

const attempt = (h, id, input, outputs, succeeds = true) => h.add("emit", { id, input, outputs, succeeds });
const inC = { topic: "c", queue: 100 };

/**
 * The inputs 1 to 10 are in topic a. Input v emits 100 + v to topic b, and that emits 200 + v to topic c, in attempts
 * whose ids are their inputs. Before that, an attempt at input 1 emitted 301 and failed.
 */
function build() {
  const h = new KeyHistoryBuilder("pipeline", ["a", "b"]);
  attempt(h, 0, 1, [301], false);
  for (let value = 1; value <= 10; value++) {
    h.write(value, value <= 5 ? 0 : 1);
    attempt(h, value, value, [100 + value]).store(100 + value, { topic: "b", queue: 100 });
    attempt(h, 100 + value, 100 + value, [200 + value]).store(200 + value, inC);
  }
  return h;
}

describeChecker("pipeline", build, {
  passes: {
    "an input that emits nothing": (h) => attempt(h.write(11, 1), 11, 11, []),
    "an attempt whose consumer died before its ack": (h) => attempt(h, 400, 110, [401]),
    "a refused ack whose outputs are absent": (h) =>
      attempt(h, 400, 110, [401]).add("emitted", { id: 400, outcome: "refused" }),
    "outputs of different keys in any order": (h) =>
      h.set("emit", { id: 110 }, { outputs: [210, 150] }).store(150, { ...inC, key: "other" }),
  },
  failures: {
    "outputs of two attempts": [(h) => attempt(h, 400, 110, [401]).store(401, inC), "duplicate emit"],
    "an output that was forwarded twice": [
      (h) => h.store(210, { ...inC, offset: 211, position: positionOf(211) }),
      "duplicate",
    ],
    "the output of a handler that threw": [
      (h) => h.set("emit", { id: 110 }, { succeeds: false }),
      "emit of a failed attempt",
    ],
    "the output of a refused ack": [
      (h) => h.add("emitted", { id: 110, outcome: "refused" }),
      "emit of a failed attempt",
    ],
    "an input whose output is gone": [(h) => h.drop("stored", { value: 205 }), "lost emit"],
    "an attempt that is stored in part": [(h) => h.set("emit", { id: 110 }, { outputs: [210, 211] }), "lost emit"],
    "an ack that resolved without its outputs": [
      (h) => attempt(h, 400, 110, [401]).add("emitted", { id: 400, outcome: "done" }),
      "lost emit",
    ],
    "an input that no stage handled": [(h) => h.write(11, 1), "never delivered"],
    "outputs that are stored against the order of their inputs": [
      (h) => h.set("emit", { id: 105 }, { outputs: [206] }).set("emit", { id: 106 }, { outputs: [205] }),
      "reordering",
    ],
    "outputs of one attempt that are stored out of order": [
      (h) => h.set("emit", { id: 110 }, { outputs: [211, 210] }).store(211, inC),
      "reordering",
    ],
  },
  gaps: {
    "no attempt failed after it had emitted": (h) => h.drop("emit", { id: 0 }),
    "fewer than 10 messages passed both stages": (h) =>
      h.set("emit", { id: 110 }, { outputs: [] }).drop("stored", { value: 210 }),
    "nothing was emitted to another broker group": (h) =>
      h.all("stored", { queue: 100 }).forEach((stored) => (stored.queue = 0)),
  },
});
