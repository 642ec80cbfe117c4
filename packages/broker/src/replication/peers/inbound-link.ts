import { type OrdoError, PeerDefinition, type PeerFrame, type PeerHello } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import type { NodeContext } from "../../node-context.js";

export const KEEPALIVE_MS = 1000;
/**
 * A link is redialled after this many keepalive intervals of silence. A slow bulk link doubles its limit up to `max`.
 */
const SILENCE_LIMIT_TICKS = { initial: 3, max: 96 } as const;
const REDIAL_MS = { initial: 50, max: 500 } as const;

export interface LinkListener {
  onUp(): void;
  onFrame(frame: PeerFrame): void;
  /** A dial ended before the peer had answered. */
  onDialFailed(error: OrdoError | null): void;
  /** Nothing has come for too long, though the connection looks open. */
  onSilent(): void;
}

/** Keeps one stream open on which a peer sends to this node, and redials when it closes or falls silent. */
export class InboundLink {
  readonly #context: NodeContext;
  readonly #address: string;
  readonly #hello: () => PeerHello;
  readonly #listener: LinkListener;
  readonly #watchdog: Timer;
  #stream: Stream<PeerHello> | null = null;
  #redial: Timer | null = null;
  #redialMs: number = REDIAL_MS.initial;
  #answered = false;
  #silentTicks = 0;
  #ticksSinceTimeout = 0;
  #silenceLimitTicks: number = SILENCE_LIMIT_TICKS.initial;

  constructor(context: NodeContext, address: string, hello: () => PeerHello, listener: LinkListener) {
    this.#context = context;
    this.#address = address;
    this.#hello = hello;
    this.#listener = listener;
    this.#watchdog = every(context.clock, KEEPALIVE_MS, () => this.#checkSilence());
    this.dial();
  }

  get up(): boolean {
    return this.#stream !== null && this.#answered;
  }

  /** Call this when the peer has just been heard from, so there is no point in waiting out a backoff. */
  dialIfDisconnected(): void {
    if (this.#stream === null) this.dial();
  }

  dial(): void {
    this.#disconnect();
    this.#silentTicks = 0;
    this.#answered = false;
    this.#stream = this.#context.network.open(this.#address, PeerDefinition.methods.listen, {
      onMessage: (frame): void => {
        this.#silentTicks = 0;
        if (!this.#answered) this.#listener.onUp();
        this.#answered = true;
        this.#listener.onFrame(frame);
      },
      onClose: (error): void => {
        this.#stream = null;
        // Redial at once: the result distinguishes a dead process from a dropped connection, and failover depends on
        // it.
        this.#redialMs = this.#answered ? 0 : Math.min(REDIAL_MS.max, Math.max(REDIAL_MS.initial, this.#redialMs * 2));
        this.#redial = this.#context.clock.after(this.#redialMs, () => this.dial());
        if (!this.#answered) this.#listener.onDialFailed(error);
      },
    });
    this.#stream.send(this.#hello());
  }

  close(): void {
    this.#watchdog.cancel();
    this.#disconnect();
  }

  #checkSilence(): void {
    if (++this.#ticksSinceTimeout > 2 * SILENCE_LIMIT_TICKS.max) this.#silenceLimitTicks = SILENCE_LIMIT_TICKS.initial;
    if (++this.#silentTicks <= this.#silenceLimitTicks) return;
    // One large frame on a slow link looks like silence, and would never get through if the limit did not grow.
    if (this.#answered && this.#hello().channel === "bulk")
      this.#silenceLimitTicks = Math.min(SILENCE_LIMIT_TICKS.max, 2 * this.#silenceLimitTicks);
    this.#ticksSinceTimeout = 0;
    this.#listener.onSilent();
  }

  #disconnect(): void {
    this.#redial?.cancel();
    this.#stream?.close();
    this.#stream = null;
  }
}
