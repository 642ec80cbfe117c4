import {
  every,
  type OrdoError,
  PeerDefinition,
  type PeerFrame,
  type PeerHello,
  type Stream,
  type Timer,
} from "@ordomq/protocol";
import type { Context } from "../context.js";

export const KEEPALIVE_MS = 1000;
/**
 * A link is redialled after this many keepalive intervals of silence. A slow bulk link doubles its limit up to `max`.
 */
const PATIENCE_BEATS = { first: 3, most: 96 } as const;
const REDIAL_MS = { first: 50, most: 500 } as const;

export interface LinkOwner {
  onUp(): void;
  onFrame(frame: PeerFrame): void;
  /** A dial ended before the peer had answered. */
  onDialFailed(error: OrdoError | null): void;
  /** Nothing has come for too long, though the connection looks open. */
  onSilent(): void;
}

/** Keeps one stream open on which a peer sends to this node, and redials when it closes or falls silent. */
export class InboundLink {
  readonly #context: Context;
  readonly #address: string;
  readonly #hello: () => PeerHello;
  readonly #owner: LinkOwner;
  readonly #watchdog: Timer;
  #stream: Stream<PeerHello> | null = null;
  #redial: Timer | null = null;
  #redialMs: number = REDIAL_MS.first;
  #answered = false;
  #silentBeats = 0;
  #soundBeats = 0;
  #patienceBeats: number = PATIENCE_BEATS.first;

  constructor(context: Context, address: string, hello: () => PeerHello, owner: LinkOwner) {
    this.#context = context;
    this.#address = address;
    this.#hello = hello;
    this.#owner = owner;
    this.#watchdog = every(context.clock, KEEPALIVE_MS, () => this.#watch());
    this.dial();
  }

  get up(): boolean {
    return this.#stream !== null && this.#answered;
  }

  /** Call this when the peer has just been heard from, so there is no point in waiting out a backoff. */
  hurry(): void {
    if (this.#stream === null) this.dial();
  }

  dial(): void {
    this.#hangUp();
    this.#silentBeats = 0;
    this.#answered = false;
    this.#stream = this.#context.network.open(this.#address, PeerDefinition.methods.listen, {
      onMessage: (frame): void => {
        this.#silentBeats = 0;
        if (!this.#answered) this.#owner.onUp();
        this.#answered = true;
        this.#owner.onFrame(frame);
      },
      onClose: (error): void => {
        this.#stream = null;
        // Redialling at once tells a dead process from a dropped connection, and failover waits on the answer.
        this.#redialMs = this.#answered ? 0 : Math.min(REDIAL_MS.most, Math.max(REDIAL_MS.first, this.#redialMs * 2));
        this.#redial = this.#context.clock.after(this.#redialMs, () => this.dial());
        if (!this.#answered) this.#owner.onDialFailed(error);
      },
    });
    this.#stream.send(this.#hello());
  }

  close(): void {
    this.#watchdog.cancel();
    this.#hangUp();
  }

  #watch(): void {
    if (++this.#soundBeats > 2 * PATIENCE_BEATS.most) this.#patienceBeats = PATIENCE_BEATS.first;
    if (++this.#silentBeats <= this.#patienceBeats) return;
    // One large frame on a slow link looks like silence, and would never get through if the limit did not grow.
    if (this.#answered && this.#hello().lane === "bulk")
      this.#patienceBeats = Math.min(PATIENCE_BEATS.most, 2 * this.#patienceBeats);
    this.#soundBeats = 0;
    this.#owner.onSilent();
  }

  #hangUp(): void {
    this.#redial?.cancel();
    this.#stream?.close();
    this.#stream = null;
  }
}
