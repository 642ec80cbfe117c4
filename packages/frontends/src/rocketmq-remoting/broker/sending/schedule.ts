/** Reads from a message's properties whether it is delayed, or the half message of a transaction. */
import type { ForwardedSend } from "@ordomq/broker";
import { checkName, type Delay, invalid, LIMITS, quoted } from "@ordomq/protocol";

type Properties = ReadonlyMap<string, string>;

export type Schedule = Pick<ForwardedSend, "schedule" | "classicGroup" | "firstCheckMs">;

const UNSCHEDULED: Schedule = { schedule: null };

export function scheduleOf(properties: Properties, producerGroup: string, wallMs: number): Schedule {
  const delay = delayOf(properties, wallMs);
  if (properties.get("TRAN_MSG")?.toLowerCase() !== "true") return delay === null ? UNSCHEDULED : { schedule: delay };
  if (delay !== null) throw invalid("a transactional message cannot be delayed");
  const classicGroup = properties.get("PGROUP") ?? producerGroup;
  checkName("group", classicGroup);
  const immunityMs = 1000 * (numberOf(properties, "CHECK_IMMUNITY_TIME_IN_SECONDS") ?? 0);
  const firstCheckMs = immunityMs > 0 ? Math.min(immunityMs, LIMITS.delayMs) : undefined;
  return { schedule: "transaction", classicGroup, firstCheckMs };
}

/** As in RocketMQ, the first of these properties counts, and a time that has passed makes an ordinary message. */
function delayOf(properties: Properties, wallMs: number): Delay | null {
  const level = numberOf(properties, "DELAY") ?? 0;
  if (level > 0) return { by: { $case: "level", value: Math.min(level, 2 ** 31) } };
  const seconds = numberOf(properties, "TIMER_DELAY_SEC");
  const forMs = seconds === undefined ? numberOf(properties, "TIMER_DELAY_MS") : 1000 * seconds;
  const atMs = forMs === undefined ? (numberOf(properties, "TIMER_DELIVER_MS") ?? 0) : wallMs + forMs;
  if (atMs <= wallMs) return null;
  if (atMs > wallMs + LIMITS.delayMs) throw invalid("a message can be delayed by at most 3 days");
  return { by: forMs === undefined ? { $case: "atMs", value: atMs } : { $case: "afterMs", value: forMs } };
}

function numberOf(properties: Properties, name: string): number | undefined {
  const text = properties.get(name);
  if (text === undefined || text === "") return undefined;
  if (/^-?\d{1,19}$/.test(text)) return Number(text);
  throw invalid(`the property ${name} must be a whole number, not ${quoted(text)}`);
}
