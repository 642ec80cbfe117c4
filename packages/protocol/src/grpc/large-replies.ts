/**
 * This module limits the large replies to idempotent calls that one connection has in flight.
 *
 * One message can complete hundreds of a front end's long polls at once. Encoding all those replies would stall the
 * leader until an election starts and would get the connection closed, and every retry would do the same. So a reply
 * that exceeds the limit is dropped. Its caller is told to retry only once there is capacity, since each attempt reads
 * the messages again.
 */
const SMALL_BYTES = 64 * 1024;
const ROOM_BYTES = 32 * 1024 * 1024;

export interface Asker {
  askAgain(): void;
}

export class LargeReplies {
  /** The size of each call's reply. */
  readonly #underWay = new Map<Asker, number>();
  readonly #dropped = new Map<Asker, number>();
  #underWayBytes = 0;

  /** Returns whether the reply may be sent. If not, the call is asked to retry later. */
  admit(call: Asker, bytes: number): boolean {
    if (bytes <= SMALL_BYTES) return true;
    const fits = this.#underWayBytes < ROOM_BYTES;
    (fits ? this.#underWay : this.#dropped).set(call, bytes);
    if (fits) this.#underWayBytes += bytes;
    return fits;
  }

  onEnded(call: Asker): void {
    const bytes = this.#underWay.get(call) ?? 0;
    this.#underWay.delete(call);
    this.#dropped.delete(call);
    this.#underWayBytes -= bytes;
    this.#invite(bytes);
  }

  /** Call this periodically, since the callers that were asked to retry may never do so. */
  sweep(): void {
    this.#invite(ROOM_BYTES - this.#underWayBytes);
  }

  #invite(roomBytes: number): void {
    let leftBytes = roomBytes;
    for (const [call, bytes] of this.#dropped) {
      if (leftBytes <= 0) return;
      leftBytes -= bytes;
      this.#dropped.delete(call);
      call.askAgain();
    }
  }
}
