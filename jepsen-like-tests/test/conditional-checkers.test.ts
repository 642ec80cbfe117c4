/** Gives the checkers of the workload `conditional` histories that they must pass, and histories that they must fail. */
import { describeChecker, KeyHistoryBuilder, positionOf } from "./key-history-builder.js";

const after = (value) => ({ expects: positionOf(value) });
const lose = (h, value) => h.fail(value, "refused", "POSITION_CONFLICT");
const last = (h, value, options) => h.read("lastMessage", value === null ? [] : [value], options);
const inNewQueue = { queue: 1 };
const beginBatch = (h) => h.begin(11, after(10)).begin(12, { follows: 11 }).store(11, inNewQueue);

/** The messages 1 to 10 each win on the one before. Message 99 then loses, since it expects message 9. */
function build() {
  const h = last(new KeyHistoryBuilder("conditional"), null).write(1, 0, { expects: null });
  for (let value = 2; value <= 10; value++) last(h, value - 1).write(value, value <= 5 ? 0 : 1, after(value - 1));
  return lose(h.begin(99, after(9)), 99);
}

describeChecker("conditional", build, {
  passes: {
    "a loser that is told before the winner": (h) =>
      lose(h.begin(50, after(10)).begin(11, after(10)), 50)
        .ack(11)
        .store(11, inNewQueue),
    "a conflict with a send of unknown outcome that is stored": (h) =>
      lose(h.begin(11).fail(11, "unknown", "DEADLINE_EXCEEDED").store(11, inNewQueue).begin(50, after(10)), 50),
    "a send of unknown outcome that takes effect long after it failed": (h) =>
      last(last(h.begin(11, after(10)).fail(11, "unknown", "DEADLINE_EXCEEDED").store(11, inNewQueue), 10), 11),
    "reads on either side of a concurrent send": (h) =>
      last(h, 10, { meanwhile: () => last(h.write(11, 1, after(10)), 11) }),
    "a send that is refused behind a loser": (h) =>
      lose(h.begin(50, after(9)).begin(51, { behind: 50 }), 50).fail(51, "refused", "KEY_BLOCKED"),
    "a conditional batch": (h) => last(beginBatch(h).store(12, inNewQueue).ack(11).ack(12), 12),
  },
  failures: {
    "two winners on one position": [
      (h) => h.begin(12, after(10)).write(11, 1, after(10)).ack(12).store(12, inNewQueue),
      "lost update",
    ],
    "a winner that expected an empty key": [(h) => h.write(11, 1, { expects: null }), "lost update"],
    "a conflict with nothing": [(h) => lose(h.begin(50, after(10)), 50), "not linearizable"],
    "a conflict with a send that began later": [
      (h) => lose(h.begin(50, after(10)), 50).write(11, 1),
      "not linearizable",
    ],
    "a conflict with a send that was never stored": [
      (h) => lose(h.begin(11).begin(50, after(10)), 50),
      "not linearizable",
    ],
    "a conflict of a send that won": [
      (h) => lose(h.begin(11, after(10)).store(11, inNewQueue), 11),
      "refused write seen",
    ],
    "a stale read": [(h) => last(h, 9), "not linearizable"],
    "a read that finds nothing": [(h) => last(h, null), "not linearizable"],
    "a read that goes back behind another read": [
      (h) => last(last(h.begin(11).store(11, inNewQueue), 11), 10),
      "not linearizable",
    ],
    "a read that goes back behind a conflict": [
      (h) => last(lose(h.begin(11).store(11, inNewQueue).begin(50, after(10)), 50), 10),
      "not linearizable",
    ],
    "a send that is stored before a message that was already read": [
      (h) => last(h.begin(12).store(12, inNewQueue), 12).write(11, 1),
      "not linearizable",
    ],
    "a read from the middle of a batch": [(h) => last(beginBatch(h).store(12, inNewQueue), 11), "not linearizable"],
    "a batch that is stored in part": [(h) => beginBatch(h), "broken batch"],
    "a send that is stored behind a loser": [
      (h) => lose(h.begin(50, after(9)).write(51, 1, { behind: 50 }), 50),
      "gap within a key",
    ],
    "a key that a conflict has left blocked": [(h) => h.begin(50).fail(50, "refused", "KEY_BLOCKED"), "blocked key"],
  },
  gaps: {
    "no send lost a conflict": (h) => h.drop("written", { value: 99 }),
    "fewer than 10 conditional sends won": (h) => h.set("write", { value: 10 }, { expects: undefined }),
    "no lastMessage was answered": (h) => h.drop("keyReadEnd"),
  },
});
