/**
 * Paces one connection's large replies to calls that can be repeated.
 *
 * One message can answer hundreds of a gateway's long polls at once. Encoding all those replies would stall the leader
 * into an election and have the connection closed, again at every retry. So a reply that finds no room is dropped. Its
 * caller is told to ask again only when there is room, since each attempt reads the messages anew.
 */
const SMALL_BYTES = 64 * 1024;
const ROOM_BYTES = 32 * 1024 * 1024;

export interface Asker {
  askAgain(): void;
}

export class LargeReplies {
  /** The size of each. */
  readonly #underWay = new Map<Asker, number>();
  readonly #dropped = new Map<Asker, number>();
  #underWayBytes = 0;

  /** Whether the reply may be sent. */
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

  /** Call now and then, since those who were invited may not come. */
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
