/** Limits the messages that have been dispatched and not acknowledged: for a queue, a consumer and a client. */
import { LIMITS } from "@ordomq/protocol";
import type { Window } from "./delivery-cursor.js";

const MIB = 1024 * 1024;
const WINDOW_BYTES = { queue: 4 * MIB, consumer: 64 * MIB, client: 64 * MIB } as const;

/** The totals over the windows of all consumers of one client. */
export class ClientWindow {
  usedBytes = 0;
  queues = 0;
  /** Each tells a consumer that is held to a share of this window that the window has room again. */
  readonly throttled = new Set<() => void>();
}

/**
 * The window of one consumer. Each queue gets an even share of it, so that queues whose handlers are stuck cannot use up
 * the others' room. While the client's window is full, each queue is held to an even share of that as well. Otherwise a
 * process with a thousand consumers would be sent gigabytes ahead of its handlers.
 */
export class DeliveryWindow implements Window {
  readonly queueMessages: number;
  queueBytes: number = WINDOW_BYTES.queue;
  readonly #client: ClientWindow;
  readonly #onRoom: () => void;
  #usedBytes = 0;
  #queues = 0;

  /** `onRoom` is called when other consumers of the client have made room that this one was denied. */
  constructor(prefetch: number, client: ClientWindow, onRoom: () => void) {
    this.#onRoom = onRoom;
    this.queueMessages = Math.min(LIMITS.prefetch, Math.max(1, prefetch));
    this.#client = client;
  }

  get usedBytes(): number {
    return this.#usedBytes;
  }

  set usedBytes(bytes: number) {
    const client = this.#client;
    client.usedBytes += bytes - this.#usedBytes;
    this.#usedBytes = bytes;
    if (client.throttled.size === 0 || client.usedBytes >= WINDOW_BYTES.client / 2) return;
    for (const onRoom of client.throttled) onRoom();
    client.throttled.clear();
  }

  get full(): boolean {
    return this.#usedBytes >= WINDOW_BYTES.consumer;
  }

  /** Brings `queueBytes` up to date. `queues` is the number of queues that the consumer has. */
  share(queues: number): void {
    const client = this.#client;
    client.queues += queues - this.#queues;
    this.#queues = queues;
    const ofClient = client.usedBytes < WINDOW_BYTES.client ? Infinity : (2 * WINDOW_BYTES.client) / client.queues;
    if (queues === 0) client.throttled.delete(this.#onRoom);
    else if (ofClient < Infinity) client.throttled.add(this.#onRoom);
    this.queueBytes = Math.ceil(Math.min(WINDOW_BYTES.queue, WINDOW_BYTES.consumer / (2 * queues), ofClient));
  }
}
