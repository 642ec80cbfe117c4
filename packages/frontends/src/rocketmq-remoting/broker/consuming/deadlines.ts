/** How long the calls of consumers are held while the broker group has no leader. */
import { OrdoError } from "@ordomq/protocol";
import { type Clock, withTimeout } from "@ordomq/runtime";

/** A call goes on for this long, even if its client has given up, since a commit or a renewal is of use all the same. */
export const HOLD_MS = 10_000;
/** A long poll is made of waits of this length, because a forwarded call that takes 2 s counts as lost. */
export const WAIT_SLICE_MS = 1500;
/** A little less than the clients' own timeouts. */
export const PATIENCE_MS = { lock: 900, other: 2700 } as const;

/**
 * Fails before the client's own timeout, and lets `call` go on. On a timeout Java closes its connection, and so fails
 * the sends that share it.
 */
export async function answerWithin<T extends object>(clock: Clock, ms: number, call: Promise<T>): Promise<T> {
  const answer = await withTimeout(clock, ms, call);
  if (answer !== undefined) return answer;
  throw new OrdoError("UNAVAILABLE", `the broker group's leader has not answered in ${ms} ms`);
}
