/** Gives each checker of the main traffic histories that it must pass, and histories that it must fail. */
import { readdirSync, readFileSync } from "node:fs";
import { expect } from "chai";
import { checkedAfter, HEADER, validEvents } from "./support.js";

const checked = (change) => checkedAfter(validEvents(), change);

const LAST = { type: "readingBegins" };
const send = (value, fields = {}) => ({ type: "send", producer: "p0", key: "k", value, ...fields });
const fail = (value, outcome) => ({ type: "fail", value, outcome, code: "DEADLINE_EXCEEDED" });
const assignment = (consumer, epoch, offset) => ({ consumer, queue: 0, epoch, offset });

/** Adds messages to the end of the queue, on every replica, and has them delivered. */
function append({ all, before }, ...values) {
  for (const read of all({ type: "read" })) read.values.push(...values);
  before(LAST, ...values.map((value, i) => ({ type: "deliver", ...assignment("c1", 2, 60 + i), value })));
}

/** Messages are kept for 1 s, and at `atMs` the replicas are found to begin at offset 40. */
function expire({ all, before }, atMs = 5000) {
  before(LAST, { type: "retention", keepMs: 1000 });
  for (const read of all({ type: "read" })) Object.assign(read, { offset: 40, values: read.values.slice(40) });
  for (const done of all({ type: "readBack" })) Object.assign(done, { t: atMs, starts: [{ queue: 0, offset: 40 }] });
}

/** The second owner begins at offset 40, and is told of `count` messages before that. */
function skip(h, count) {
  expire(h);
  for (let offset = 30; offset < 40; offset++) {
    h.drop({ type: "deliver", offset });
    h.drop({ type: "progress", offset: offset + 1 });
  }
  h.one({ type: "grant", epoch: 2 }).offset = 40;
  h.before(LAST, { type: "missed", t: 5000, consumer: "c1", queue: 0, offset: 40, count });
}

/** A second broker group, whose nodes n100 and n101 have these messages in queue 100. */
function secondGroup(h, ...contents) {
  for (const done of h.all({ type: "readBack" })) done.starts = [{ queue: 0, offset: 0 }];
  const place = { queue: 100, offset: 0, value: 61 };
  h.before(
    LAST,
    send(61, { key: null }),
    { type: "ack", ...place },
    { type: "deliver", ...assignment("c0", 1, 0), ...place },
  );
  h.before(LAST, { type: "leader", node: "n100", term: 2, group: 1 });
  for (const [i, values] of contents.entries()) {
    const source = `n10${i}`;
    const starts = [{ queue: 100, offset: 0 }];
    h.before(
      { type: "end" },
      { type: "read", source, queue: 100, offset: 0, values },
      { type: "readBack", source, starts },
    );
  }
}

describe("checkers", () => {
  it("import nothing of the product", () => {
    const folder = new URL("../src/checkers/", import.meta.url);
    const shared = [
      "backlog-events",
      "events",
      "fields",
      "key-events",
      "numbering",
      "remoting-events",
      "topic-copies",
    ].map((name) => `../history/${name}`);
    const files = [...readdirSync(folder, { recursive: true }), ...shared.map((name) => `${name}.ts`)].filter((name) =>
      name.endsWith(".ts"),
    );
    const imports = files.flatMap((name) => {
      const file = new URL(name, folder);
      const paths = readFileSync(file, "utf8").match(/(?<= from ")[^"]+/g) ?? [];
      return paths.map((path) => (path.startsWith(".") ? new URL(path, file).href : path));
    });
    expect(new Set(imports.filter((path) => !path.startsWith(folder.href)))).to.deep.equal(
      new Set([...shared.map((name) => new URL(`${name}.js`, folder).href), "zod"]),
    );
  });

  for (const [what, change] of Object.entries({
    "a flawless run": () => {},
    "a send of unknown outcome that was stored": (h) => (h.before(LAST, send(61), fail(61, "unknown")), append(h, 61)),
    "a send of unknown outcome that was not": (h) => h.before(LAST, send(61), fail(61, "unknown")),
    "a send of unknown outcome that is stored and delivered after the last marker": (h) =>
      h.before(LAST, send(61, { key: null }), fail(61, "unknown"), {
        type: "deliver",
        ...assignment("c1", 2, 60),
        value: 61,
      }),
    "a key that goes on after a resume": (h) => {
      h.before(
        LAST,
        send(61),
        fail(61, "unknown"),
        { type: "resumed", producer: "p0", key: "k", stored: [], notStored: [61] },
        send(62),
      );
      append(h, 62);
    },
    "two producers' concurrent sends in either order": (h) => (
      h.before(LAST, send(61), send(62, { producer: "p1" })),
      append(h, 62, 61)
    ),
    "a redelivery from the first unacknowledged message": (h) => {
      h.drop({ type: "progress", offset: 60 });
      h.before(
        LAST,
        { type: "grant", ...assignment("c0", 3, 59) },
        { type: "deliver", ...assignment("c0", 3, 59), value: 60 },
      );
    },
    "a paused owner's late handler, whose ack is fenced": (h) =>
      h.before(
        LAST,
        { type: "deliver", ...assignment("c0", 1, 30), value: 31 },
        { type: "progress", ...assignment("c0", 1, 60), fenced: true },
      ),
    "messages that expired when they were old enough": (h) => expire(h),
    "a skip over what the consumer was told it missed": (h) => skip(h, 10),
    "two broker groups, each with its own queues and terms": (h) => secondGroup(h, [61], [61]),
    "a removed node that is not read back": (h) => {
      h.drop({ source: "n1" });
      h.before(LAST, { type: "member", node: "n1", change: "removed" });
    },
    "the same assignment from a new leader": (h) =>
      h.before({ type: "deliver", offset: 10 }, { type: "grant", ...assignment("c0", 1, 10) }),
  })) {
    it(`pass ${what}`, () => expect(checked(change)).to.deep.include({ verdict: "pass", findings: [] }));
  }

  for (const [what, kinds, change] of [
    [
      "an acknowledged message that no replica has",
      ["lost write"],
      (h) => h.all({ type: "read" }).forEach(({ values }) => values.pop()),
    ],
    [
      "a delivered message that was never committed",
      ["lost write", "inconsistent offsets"],
      (h) => (
        h.before(LAST, send(61, { key: null })),
        h.before(LAST, { type: "deliver", ...assignment("c0", 1, 30), value: 61 })
      ),
    ],
    ["a topic that is gone", ["lost write"], (h) => (h.one({ type: "lookedUp" }).found = false)],
    ["a message stored twice", ["duplicate"], (h) => append(h, 60)],
    [
      "a refused message",
      ["refused write seen"],
      (h) => (h.before(LAST, send(61), fail(61, "refused")), append(h, 61)),
    ],
    [
      "a message that resume ruled out",
      ["refused write seen"],
      (h) => (
        h.before(LAST, send(61), { type: "resumed", producer: "p0", key: "k", stored: [], notStored: [61] }),
        append(h, 61)
      ),
    ],
    ["a body that was altered", ["corrupt message"], (h) => append(h, null)],
    ["a message that nobody sent", ["corrupt message"], (h) => append(h, 999)],
    ["un-awaited sends out of order", ["reordering"], (h) => (h.before(LAST, send(61), send(62)), append(h, 62, 61))],
    [
      "a send stored before another producer's that was already acknowledged",
      ["reordering"],
      (h) => (
        h.before(LAST, send(61), { type: "ack", value: 61, queue: 0, offset: 61 }, send(62, { producer: "p1" })),
        append(h, 62, 61)
      ),
    ],
    [
      "a key that moves to another queue",
      ["reordering"],
      (h) => {
        const reads = HEADER.nodes.map((source) => ({ type: "read", source, queue: 1, offset: 0, values: [61] }));
        h.before(LAST, send(61), { type: "deliver", ...assignment("c1", 1, 0), queue: 1, value: 61 }, ...reads);
      },
    ],
    [
      "a send stored after a missing one",
      ["gap within a key"],
      (h) => (h.before(LAST, send(61), fail(61, "unknown"), send(62)), append(h, 62)),
    ],
    [
      "a receipt for another message's offset",
      ["inconsistent offsets"],
      (h) => (h.one({ type: "ack", value: 5 }).offset = 9),
    ],
    [
      "a receipt for an offset beyond the end",
      ["inconsistent offsets"],
      (h) => (h.one({ type: "ack", value: 5 }).offset = 99),
    ],
    [
      "a hole in a queue's offsets",
      ["inconsistent offsets", "never delivered"],
      (h) =>
        h.before(
          { type: "end" },
          send(61),
          ...HEADER.nodes.map((source) => ({ type: "read", source, queue: 0, offset: 61, values: [61] })),
        ),
    ],
    [
      "a replica with a message of its own",
      ["replicas differ", "never delivered"],
      (h) => (h.before(LAST, send(61)), h.one({ type: "read" }).values.push(61)),
    ],
    [
      "a handler that misses a message",
      ["poll skip", "never delivered"],
      (h) => h.drop({ type: "deliver", offset: 10 }),
    ],
    [
      "a new owner that starts too late",
      ["poll skip", "never delivered"],
      (h) => h.drop({ type: "deliver", offset: 29 }),
    ],
    [
      "a handler that goes back",
      ["reordering"],
      (h) => h.before(LAST, { type: "deliver", ...assignment("c1", 2, 40), value: 41 }),
    ],
    [
      "one assignment with two owners",
      ["two owners"],
      (h) => h.before(LAST, { type: "grant", ...assignment("c0", 2, 60) }),
    ],
    ["progress that falls", ["progress moved backwards"], (h) => (h.one({ type: "progress", offset: 10 }).offset = 3)],
    [
      "an assignment that starts before what was committed",
      ["progress moved backwards", "ack from a fenced owner"],
      (h) => h.before(LAST, { type: "grant", ...assignment("c2", 3, 59) }),
    ],
    [
      "an ack from an earlier epoch",
      ["ack from a fenced owner"],
      (h) => h.before({ type: "deliver", offset: 30 }, { type: "progress", ...assignment("c1", 1, 30), fenced: false }),
    ],
    ["a last message that nobody gets", ["never delivered"], (h) => h.drop({ type: "deliver", offset: 59 })],
    ["messages that expired too young", ["expired early"], (h) => expire(h, 500)],
    [
      "a start that passed young messages during the run",
      ["expired early"],
      (h) => (expire(h), h.before(LAST, { type: "start", t: 500, queue: 0, offset: 40 })),
    ],
    ["expiry in a run without retention", ["expired early"], (h) => (expire(h), h.drop({ type: "retention" }))],
    [
      "a message that is missing after the start",
      ["lost write", "inconsistent offsets"],
      (h) => (expire(h), h.all({ type: "readBack" }).forEach(({ starts }) => (starts[0].offset = 39))),
    ],
    [
      "replicas that begin at different offsets",
      ["replicas differ"],
      (h) => {
        expire(h);
        Object.assign(h.one({ type: "read" }), { offset: 39 }).values.unshift(40);
        h.one({ type: "readBack" }).starts[0].offset = 39;
      },
    ],
    ["a skip over more than the consumer was told", ["poll skip", "never delivered"], (h) => skip(h, 9)],
    [
      "a consumer that was told it missed what is still stored",
      ["false expiry"],
      (h) => (expire(h), h.before(LAST, { type: "missed", t: 5000, consumer: "c1", queue: 0, offset: 41, count: 1 })),
    ],
    ["a loss in the second broker group", ["lost write", "replicas differ"], (h) => secondGroup(h, [61], [])],
    ["two leaders", ["two leaders in a term"], (h) => h.before(LAST, { type: "leader", node: "n0", term: 2 })],
    ["what the runner saw", ["crash"], (h) => h.before(LAST, { type: "trouble", kind: "crash", detail: "n0" })],
  ]) {
    it(`find ${what}`, () => {
      const { verdict, findings } = checked(change);
      expect([verdict, findings.map(({ kind }) => kind)]).to.deep.equal(["fail", kinds]);
      for (const { examples } of findings) expect(examples[0].evidence).to.not.deep.equal([]);
    });
  }

  for (const [gap, change] of Object.entries({
    "too few sends were acknowledged": (h) =>
      h
        .all({ type: "ack" })
        .slice(20)
        .forEach(({ value }) => h.drop({ type: "ack", value })),
    "no fault had any effect": (h) => {
      // What the reading back causes is not the fault's doing.
      h.one({ type: "leader", term: 2 }).t = h.one({ type: "end" }).t;
      h.drop({ type: "grant" });
    },
    "during the faults: 0 of": (h) => (h.one({ type: "faultEnd" }).t = 3),
    "was cut short": (h) => h.before(LAST, { type: "interrupted" }),
    "cut short": (h) => h.drop({ type: "end" }),
    "not every replica was read back: n2": (h) => h.before(LAST, { type: "member", node: "n2", change: "added" }),
    "not every replica was read back: n1": (h) => h.drop({ source: "n1" }),
  })) {
    it(`call a run inconclusive: ${gap}`, () => {
      const { verdict, coverageGaps } = checked(change);
      expect([verdict, coverageGaps.length]).to.deep.equal(["inconclusive", 1]);
      expect(coverageGaps[0]).to.contain(gap);
    });
  }
});
