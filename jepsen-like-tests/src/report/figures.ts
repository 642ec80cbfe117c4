/** Computes the summary figures of a run, for the terminal and the HTML report. */
import type { CheckResult } from "../checkers/check.js";
import { latenciesOf, quantile } from "../checkers/fault-effects.js";
import { type Event, type EventOf, eventsOf } from "../history/events.js";

const number = (value: number | null): string => (value === null ? "-" : Math.round(value).toLocaleString("en-US"));

/** Returns one row for each figure. */
export function figuresOf({ history, faults }: CheckResult): [what: string, figure: string][] {
  const { events, sends, deliveries, replicas } = history;
  const latencies = latenciesOf(history).map(({ ms }) => ms);
  const failures = eventsOf(events, "fail");
  const unknown = failures.filter(({ outcome }) => outcome === "unknown").length;
  const repeated = deliveries.length - new Set(deliveries.map(({ value }) => value)).size;
  const effective = faults.filter(({ effects }) => effects.length > 0).length;
  return [
    [
      "Sends",
      `${number(sends.size)}: ${number(latencies.length)} acknowledged, ${number(failures.length - unknown)} refused, ${number(unknown)} unknown`,
    ],
    [
      "Send latency",
      `${number(quantile(latencies, 0.5))} ms median, ${number(quantile(latencies, 0.99))} ms p99, ${number(quantile(latencies, 1))} ms at most`,
    ],
    ["Deliveries", `${number(deliveries.length)}, of which ${number(repeated)} repeated`],
    ...keyFiguresOf(events),
    ["Faults", `${number(faults.length)}, of which ${number(effective)} had an effect`],
    ["Leaders elected", number(eventsOf(events, "leader").length)],
    ["Repairs", number(eventsOf(events, "repair").length)],
    ["Membership changes", number(eventsOf(events, "member").length)],
    ["Snapshots installed", number(eventsOf(events, "checkpoint").length)],
    ...archiveFiguresOf(events),
    ["Replicas read back", [...replicas.keys()].toSorted().join(", ") || "none"],
  ];
}

export function archivesCounted(events: readonly Event[], step: EventOf<"archives">["step"]): number {
  return eventsOf(events, "archives").reduce((sum, event) => sum + (event.step === step ? event.count : 0), 0);
}

/** The row is left out of a run that had no archives, and was not meant to. */
function archiveFiguresOf(events: readonly Event[]): [what: string, figure: string][] {
  const [plan] = eventsOf(events, "archiving");
  const written = archivesCounted(events, "written");
  if (plan === undefined && written === 0) return [];
  const uploaded = plan?.bucket === false ? "no bucket" : `${number(archivesCounted(events, "uploaded"))} uploaded`;
  const messages = eventsOf(events, "archived").reduce((sum, topic) => sum + topic.messages, 0);
  return [["Archives", `${number(written)} written, ${uploaded}; at the end they held ${number(messages)} messages`]];
}

/** The rows of a key workload. Those about a feature that the run did not use are left out. */
function keyFiguresOf(events: readonly Event[]): [what: string, figure: string][] {
  const resizes = eventsOf(events, "resized");
  const done = resizes.filter(({ outcome }) => outcome === "done").length;
  const conflicts = eventsOf(events, "written").filter(({ code }) => code === "POSITION_CONFLICT").length;
  const rows: [what: string, count: number, rest: string][] = [
    ["Resizes", resizes.length, `, of which ${number(done)} were acknowledged`],
    ["Keyed messages", eventsOf(events, "stored").length, " stored"],
    ["Keyed deliveries", eventsOf(events, "consumed").length, ""],
    ["Reads of keys", eventsOf(events, "keyReadEnd").length, ""],
    ["Stage attempts", eventsOf(events, "emit").length, ""],
    ["Position conflicts", conflicts, ""],
  ];
  return rows.filter(([, count]) => count > 0).map(([what, count, rest]) => [what, `${number(count)}${rest}`]);
}
