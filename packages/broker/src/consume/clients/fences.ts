import type { ResetFence } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientView } from "../../state/client-view.js";

/**
 * Tells the calls from before a reset from those after it, although they carry no epoch. While a queue has a fence, a
 * connection counts as stale until it pulls from an offset that skips nothing. Even then it may commit only within what
 * has been pulled since the reset, because some clients go on committing their old offset for a while.
 */
export class Fences {
  readonly #leader: LeaderContext;
  /** A new leader learns these ranges again from the next pulls. */
  readonly #pulled = new WeakMap<ResetFence, { from: number; to: number }>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /** Whether the queue has no fence, or the connection has passed it. */
  admits(view: ClientView, connectionId: string): boolean {
    return this.#fenceOf(view)?.connections.includes(connectionId) ?? true;
  }

  /** Lets the connection pass if it pulls from this offset, and resolves with whether it may. */
  async pass(view: ClientView, connectionId: string, offset: number): Promise<boolean> {
    if (offset > view.offset || offset < Math.min(view.offset, this.#fenceOf(view)?.offset ?? 0)) return false;
    await this.#leader.leadership.commit({ $case: "passFence", value: { queue: view.ref, connectionId } });
    return true;
  }

  /** An admitted connection has reached this offset. */
  onPulled(view: ClientView, offset: number): void {
    const range = this.#rangeOf(view);
    if (range !== null) Object.assign(range, { from: Math.min(range.from, offset), to: Math.max(range.to, offset) });
  }

  admitsCommit(view: ClientView, connectionId: string, offset: number): boolean {
    const range = this.#rangeOf(view);
    return range === null || (this.admits(view, connectionId) && offset >= range.from && offset <= range.to);
  }

  /** A client may send messages back on another connection than the one on which it pulls. */
  admitsSendBack(view: ClientView, connectionId: string, offset: number): boolean {
    const { from = 0, to = Infinity } = this.#rangeOf(view) ?? {};
    return this.admits(view, connectionId) || (offset >= from && offset < to);
  }

  #fenceOf({ client }: ClientView): Readonly<ResetFence> | undefined {
    return client.fenceAt(this.#leader.leadership.wallMs);
  }

  #rangeOf(view: ClientView): { from: number; to: number } | null {
    const fence = this.#fenceOf(view);
    if (fence === undefined) return null;
    const range = this.#pulled.get(fence) ?? { from: view.offset, to: view.offset };
    this.#pulled.set(fence, range);
    return range;
  }
}
