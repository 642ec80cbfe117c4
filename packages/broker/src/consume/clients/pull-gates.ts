import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientView } from "../../state/client-view.js";
import { keyOf } from "../../state/subscriptions.js";
import { GenerationGate } from "../dispatch/generation-gate.js";

/** A gate polls while a queue is stopped at it, so one that no pull has asked for this long is closed. */
const IDLE_MS = 60_000;

interface OpenGate {
  readonly gate: GenerationGate;
  /** The epoch in which each queue was last asked for. */
  readonly epochs: Map<number, string>;
  usedAtMs: number;
}

/** Keeps the keys of an orderly client-assigned consumer group in order across resizes. */
export class PullGates {
  readonly #leader: LeaderContext;
  readonly #onOpened: (topic: string, queueId: number) => void;
  readonly #gates = new Map<string, OpenGate>();

  constructor(leader: LeaderContext, onOpened: (topic: string, queueId: number) => void) {
    this.#leader = leader;
    this.#onOpened = onOpened;
  }

  /**
   * The offset at which a pull must stop. A client shows that it is orderly by its lock. Any other may never commit, and
   * would then wait for ever, so it is stopped only if an administrator has made its consumer group orderly.
   */
  limitOf({ ref, client }: ClientView): number {
    const { leadership, context } = this.#leader;
    const { group, topic, queueId, topicId, epoch } = ref;
    const { topics, subscriptions, groups } = leadership.state;
    if ((topics.get(topic)?.versions.length ?? 0) < 2) return Infinity;
    const name = { group, topic, instance: "" };
    const { options, clients } = subscriptions.get(name) ?? {};
    // A client whose lock has run out goes on pulling, and handles those messages once it has the lock again.
    const hasLocked = client.lockHolder !== "" || (clients?.push === true && options?.ordering === "by_queue");
    if (!hasLocked && groups.get(group)?.settings.orderly !== true) return Infinity;
    const open = this.#gates.get(keyOf(name)) ?? {
      gate: new GenerationGate(this.#leader, name, group, (opened) => this.#onOpened(topic, opened)),
      epochs: new Map<number, string>(),
      usedAtMs: 0,
    };
    this.#gates.set(keyOf(name), open);
    open.usedAtMs = context.clock.now();
    if (open.epochs.get(queueId) !== `${topicId}/${epoch}`) open.gate.forget(queueId);
    open.epochs.set(queueId, `${topicId}/${epoch}`);
    return open.gate.limitOf(queueId);
  }

  closeIdle(): void {
    for (const [key, { gate, epochs, usedAtMs }] of this.#gates) {
      if (this.#leader.context.clock.now() - usedAtMs < IDLE_MS) continue;
      for (const queueId of epochs.keys()) gate.forget(queueId);
      this.#gates.delete(key);
    }
  }
}
