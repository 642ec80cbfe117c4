import { type GroupReset, messageOf, type WatchCursor } from "@ordomq/protocol";
import { encodeBody, REQUEST } from "@ordomq/rocketmq";
import { sleep } from "@ordomq/runtime";
import type { RemotingContext } from "../context.js";
import { HOLD_MS, WAIT_SLICE_MS } from "./deadlines.js";
import { toConsume, toJoin } from "./names.js";
import type { Session, Sessions } from "./sessions.js";

const RETRY_MS = 1000;

/** Follows the leader's changes of consumer groups while this node has consumers, and tells those of them. */
export class GroupWatcher {
  readonly #context: RemotingContext;
  readonly #sessions: Sessions;
  #running = false;

  constructor(context: RemotingContext, sessions: Sessions) {
    this.#context = context;
    this.#sessions = sessions;
  }

  /** A client that is new to this node may have missed a change, so it is asked to divide the queues again. */
  follow(session: Session, group: string): void {
    if (session.followed.has(group)) return;
    session.follow(group);
    if (this.#running) this.#notifyMembersChanged(session, group);
    else void this.#watch();
  }

  /**
   * Holds the notices of changed members back until `heartbeat` has been answered. A client that takes queues sooner asks
   * for offsets that its consumer group has yet to get, and Java leaves out the heartbeat that its next pulls need.
   */
  async during<T>(session: Session, heartbeat: () => Promise<T>): Promise<T> {
    session.heartbeats++;
    try {
      return await heartbeat();
    } finally {
      this.#context.clock.defer(() => {
        if (--session.heartbeats > 0) return;
        for (const group of session.untold) this.#notifyMembersChanged(session, group);
        session.untold.clear();
      });
    }
  }

  async #watch(): Promise<void> {
    const { clock, cluster, log } = this.#context;
    let after: WatchCursor | undefined;
    this.#running = true;
    while (this.#sessions.all.some(({ followed }) => followed.size > 0)) {
      try {
        const request = { after, waitMs: WAIT_SLICE_MS };
        const reply = await cluster.ownBrokerGroup.watchGroups(request, clock.now() + HOLD_MS);
        const changed = after === undefined || reply.incomplete ? null : new Set(reply.groups);
        after = reply.cursor;
        for (const session of this.#sessions.all) {
          for (const reset of reply.resets) this.#notifyReset(session, reset);
          for (const group of session.followed)
            if (changed?.has(group) ?? true) this.#notifyMembersChanged(session, group);
        }
      } catch (error) {
        log.debug({ problem: messageOf(error) }, "the changes of consumer groups cannot be followed");
        await sleep(clock, RETRY_MS);
      }
    }
    this.#running = false;
  }

  #notifyMembersChanged({ client: { connection, principal }, heartbeats, untold }: Session, group: string): void {
    if (heartbeats > 0) untold.add(group);
    else if (principal.allows(toJoin(group)))
      connection.notify({ code: REQUEST.notifyConsumerIdsChanged, fields: { consumerGroup: group } });
  }

  #notifyReset({ client, followed }: Session, { group, topic, offsets }: GroupReset): void {
    const { clock, config } = this.#context;
    if (!followed.has(group) || !toConsume(group, topic).every((needed) => client.principal.allows(needed))) return;
    const { brokerName } = config;
    const offsetTable = new Map(offsets.map(({ queueId, offset }) => [{ brokerName, queueId, topic }, offset]));
    client.connection.notify({
      code: REQUEST.resetConsumerClientOffset,
      fields: { group, topic, timestamp: Math.floor(clock.wallNow()), isForce: true },
      body: encodeBody({ offsetTable }),
    });
  }
}
