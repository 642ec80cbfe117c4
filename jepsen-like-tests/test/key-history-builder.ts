/** Builds the history of a key workload by hand, one call at a time, for the tests of its checkers. */
import { expect } from "chai";
import { check } from "../src/checkers/check.js";
import { eventSchema } from "../src/history/events.js";
import { HEADER, validEvents } from "./support.js";

/** Unless a test says otherwise, a message's position is its value, so values give the order of a key's history. */
export const positionOf = (value) => String(value).padStart(4, "0");

export class KeyHistoryBuilder {
  events = [];
  #ids = 0;

  constructor(name, audiences = []) {
    this.add("keyWorkload", { name, groups: 2, audiences });
  }

  add(type, fields = {}) {
    this.events.push({ t: 9, type, ...fields });
    return this;
  }

  all(type, fields = {}) {
    const wanted = Object.entries({ type, ...fields });
    return this.events.filter((event) => wanted.every(([name, value]) => event[name] === value));
  }

  drop(type, fields) {
    const dropped = this.all(type, fields);
    expect(dropped).to.have.length.above(0);
    this.events = this.events.filter((event) => !dropped.includes(event));
    return this;
  }

  set(type, fields, changes) {
    Object.assign(this.all(type, fields)[0], changes);
    return this;
  }

  begin(value, fields) {
    return this.add("write", { value, key: "k", ...fields });
  }

  ack(value) {
    return this.add("written", { value, outcome: "done", position: positionOf(value) });
  }

  fail(value, outcome, code) {
    return this.add("written", { value, outcome, code });
  }

  store(value, fields) {
    return this.add("stored", {
      topic: "a",
      key: "k",
      queue: 0,
      offset: value,
      value,
      position: positionOf(value),
      ...fields,
    });
  }

  /** A send that is acknowledged before anything else happens. */
  write(value, queue, fields) {
    return this.begin(value, fields).ack(value).store(value, { queue });
  }

  consume(values, fields) {
    for (const value of values)
      this.add("consumed", { audience: "g", value, position: positionOf(value), epoch: 1, succeeds: true, ...fields });
    return this;
  }

  /** `meanwhile` adds what happens between the start of the read and its end. */
  read(by, values, { complete = true, meanwhile = () => {}, ...fields } = {}) {
    const id = this.#ids++;
    this.add("keyRead", { id, by, key: by === "readTopic" ? undefined : "k", ...fields });
    meanwhile();
    return this.add("keyReadEnd", {
      id,
      complete,
      messages: values.map((value) => ({ value, position: positionOf(value) })),
    });
  }

  check() {
    const events = [...this.events, { t: 9, type: "audited" }].map((event) => eventSchema.parse(event));
    return check({ header: HEADER, events: [...validEvents(), ...events] });
  }
}

/**
 * Declares the tests of one workload. Each case edits the flawless history that `build` returns. A case of `failures`
 * lists the anomalies that it must show, and no others, and one of `gaps` gives the reason why it is inconclusive.
 */
export function describeChecker(name, build, { passes, failures, gaps }) {
  const checked = (change) => {
    const history = build();
    change(history);
    const { verdict, findings, coverageGaps } = history.check();
    return { verdict, kinds: findings.map(({ kind }) => kind), coverageGaps };
  };
  describe(`the checkers of the workload ${name}`, () => {
    for (const [what, change] of Object.entries({ "a flawless run": () => {}, ...passes }))
      it(`pass ${what}`, () => expect(checked(change)).to.deep.equal({ verdict: "pass", kinds: [], coverageGaps: [] }));
    for (const [what, [change, ...kinds]] of Object.entries(failures))
      it(`fail ${what}`, () => expect(checked(change)).to.deep.include({ verdict: "fail", kinds }));
    for (const [gap, change] of Object.entries(gaps)) {
      it(`call a run inconclusive in which ${gap}`, () => {
        const { verdict, coverageGaps } = checked(change);
        expect(verdict).to.equal("inconclusive");
        expect(coverageGaps).to.include(gap);
      });
    }
  });
}
