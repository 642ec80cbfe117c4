/**
 * This module limits the large replies to idempotent calls that one connection has in flight.
 *
 * One message can complete hundreds of a front end's long polls at once. Encoding all those replies would stall the
 * leader long enough to start an election, and would make the memory limiter close the connection. Every retry would do
 * the same. So a reply that exceeds the limit is dropped. Its caller is told to retry only once there is capacity,
 * since each attempt reads the messages again.
 */
const SMALL_BYTES = 64 * 1024;
const MAX_IN_FLIGHT_BYTES = 32 * 1024 * 1024;

export interface RetryableCall {
  requestRetry(): void;
}

export class LargeReplyLimiter {
  /** The size of each call's reply. */
  readonly #inFlight = new Map<RetryableCall, number>();
  readonly #dropped = new Map<RetryableCall, number>();
  #inFlightBytes = 0;

  /** Returns whether the reply may be sent. If not, the call is asked to retry later. */
  admit(call: RetryableCall, bytes: number): boolean {
    if (bytes <= SMALL_BYTES) return true;
    const fits = this.#inFlightBytes < MAX_IN_FLIGHT_BYTES;
    (fits ? this.#inFlight : this.#dropped).set(call, bytes);
    if (fits) this.#inFlightBytes += bytes;
    return fits;
  }

  onEnded(call: RetryableCall): void {
    const bytes = this.#inFlight.get(call) ?? 0;
    this.#inFlight.delete(call);
    this.#dropped.delete(call);
    this.#inFlightBytes -= bytes;
    this.#requestRetries(bytes);
  }

  /** Call this periodically, since the callers that were asked to retry may never do so. */
  sweep(): void {
    this.#requestRetries(MAX_IN_FLIGHT_BYTES - this.#inFlightBytes);
  }

  #requestRetries(freeBytes: number): void {
    let leftBytes = freeBytes;
    for (const [call, bytes] of this.#dropped) {
      if (leftBytes <= 0) return;
      leftBytes -= bytes;
      this.#dropped.delete(call);
      call.requestRetry();
    }
  }
}
