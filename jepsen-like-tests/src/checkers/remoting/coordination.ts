/** Checks what classic consumers are told of their consumer group: its locks, its offsets and its members. */
import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import { type Anomaly, grouped } from "../indexed-history.js";

/**
 * No client gets a lock that another still trusts. The protocol has no fence, so a client forfeits that by leaving an
 * unlock unanswered on another connection, which may arrive at any time.
 */
export function* twoLockHolders(events: readonly Event[]): Iterable<Anomaly> {
  const holders = new Map<number, EventOf<"locked">>();
  const unanswered = new Map<number, EventOf<"unlock">>();
  const gone = new Set<string>();
  for (const event of eventsOf(events, "locked", "unlock", "unlocked", "left")) {
    if (event.type === "left") gone.add(event.consumer);
    else if (event.type === "unlocked") unanswered.delete(event.id);
    else if (event.type === "unlock") {
      unanswered.set(event.id, event);
      for (const queue of event.queues) if (holders.get(queue)?.consumer === event.consumer) holders.delete(queue);
    } else if (event.forMs > 0) {
      const { consumer, queue, connection, t } = event;
      const holder = holders.get(queue);
      if (holder && holder.consumer !== consumer && holder.t + holder.forMs > t && !gone.has(holder.consumer)) {
        const summary = `${consumer} got the lock of queue ${queue} while ${holder.consumer} trusted it`;
        yield { kind: "two owners", summary, evidence: [holder, event] };
      }
      const forfeited = [...unanswered.values()].some(
        (unlock) => unlock.consumer === consumer && unlock.connection !== connection && unlock.queues.includes(queue),
      );
      if (forfeited) holders.delete(queue);
      else holders.set(queue, event);
    }
  }
}

/** A consumer goes on from its last acknowledged commit, or from one of unknown outcome, which may take effect late. */
export function* lostOffsets(events: readonly Event[]): Iterable<Anomaly> {
  for (const ofQueue of grouped(
    eventsOf(events, "commit", "position"),
    ({ audience, queue }) => `${audience}/${queue}`,
  )) {
    const unknown = new Set<number>();
    let last: EventOf<"commit"> | undefined;
    for (const event of ofQueue) {
      if (event.type === "commit") {
        if (event.outcome === "done") last = event;
        else unknown.add(event.offset);
      } else if (last !== undefined && event.offset !== last.offset && !unknown.has(event.offset)) {
        const { audience, queue, offset } = event;
        const summary = `${audience} committed offset ${last.offset} of queue ${queue}, and was sent to offset ${offset}`;
        yield {
          kind: offset < last.offset ? "progress moved backwards" : "poll skip",
          summary,
          evidence: [last, event],
        };
      }
    }
  }
}

/**
 * A list of members has each consumer that was connected throughout the call, as a heartbeat before the call and one
 * after it show. A list without a consumer makes it drop its queues, or makes others take them too.
 */
export function* missingMembers(events: readonly Event[], memberMs: number): Iterable<Anomaly> {
  const lists = eventsOf(events, "members");
  const audiences = new Map(eventsOf(events, "joined").map(({ consumer, audience }) => [consumer, audience]));
  const leftAtMs = new Map(eventsOf(events, "left").map(({ consumer, t }) => [consumer, t]));
  for (const heartbeats of grouped(eventsOf(events, "heartbeat"), ({ connection }) => connection)) {
    for (const [i, after] of heartbeats.entries()) {
      const { consumer } = after;
      const before = heartbeats[i - 1];
      if (before === undefined) continue;
      const untilMs = Math.min(
        after.t - after.tookMs,
        before.t - before.tookMs + memberMs,
        leftAtMs.get(consumer) ?? Infinity,
      );
      for (const list of lists) {
        const within = list.t - list.tookMs > before.t && list.t < untilMs;
        if (!within || list.audience !== audiences.get(consumer) || list.consumers.includes(consumer)) continue;
        const summary = `a list of the members of ${list.audience} lacks ${consumer}`;
        yield { kind: "missing member", summary, evidence: [before, list, after] };
      }
    }
  }
}
