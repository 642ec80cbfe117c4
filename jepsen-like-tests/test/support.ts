/** Builds a history without anomalies, which the tests of the checkers then edit. */
import { check } from "../src/checkers/check.js";
import { headerOf } from "../src/history/events.js";

export const HEADER = headerOf({ runner: "test", seed: 1, nodes: ["n0", "n1"], workload: "ordered" });
const COUNT = 60;

/** A flawless run: messages 1 to 60 on one key, at offsets 0 to 59. c0 handles the first half, and c1 the rest. */
export function validEvents() {
  const events = [];
  const add = (type, fields = {}) => events.push({ t: events.length, type, ...fields });
  add("leader", { node: "n0", term: 1 });
  add("fault", { id: 0, kind: "kill", detail: "n0" });
  add("leader", { node: "n1", term: 2 });
  add("created", { name: "topic side-0" });
  for (let offset = 0; offset < COUNT; offset++) {
    const value = offset + 1;
    const assignment =
      offset < COUNT / 2 ? { consumer: "c0", queue: 0, epoch: 1 } : { consumer: "c1", queue: 0, epoch: 2 };
    if (offset % (COUNT / 2) === 0) add("grant", { ...assignment, offset });
    add("send", { producer: "p0", key: "k", value });
    add("ack", { value, queue: 0, offset });
    add("deliver", { ...assignment, offset, value });
    add("progress", { ...assignment, offset: offset + 1, fenced: false });
  }
  add("faultEnd", { id: 0 });
  add("lookedUp", { name: "topic side-0", found: true });
  add("readingBegins");
  for (const source of HEADER.nodes) {
    add("read", { source, queue: 0, offset: 0, values: Array.from({ length: COUNT }, (_, i) => i + 1) });
    add("readBack", { source });
  }
  add("end");
  return events;
}

/** Checks a run after `change` has edited it. */
export function checkedAfter(events, change) {
  const matches = (fields) => (event) => Object.entries(fields).every(([name, value]) => event[name] === value);
  const all = (fields) => events.filter(matches(fields));
  change({
    all,
    one: (fields) => all(fields)[0],
    drop: (fields) => (events = events.filter((event) => !matches(fields)(event))),
    before: (fields, ...added) =>
      events.splice(events.findIndex(matches(fields)), 0, ...added.map((event) => ({ t: 9, ...event }))),
  });
  return check({ header: HEADER, events });
}
