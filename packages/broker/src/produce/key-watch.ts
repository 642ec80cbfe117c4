import { hashOfKey, keyHashOf, recordEnd, asBuffer } from "@ordomq/protocol";
import type { Leadership } from "../leader/leadership.js";
import type { Operation } from "../state/entry-data.js";

/** Says whether the leader has proposed anything since the watch began that may change a key's last message. */
export interface KeyWatch {
  readonly topic: string;
  readonly keyHash: number;
  touched: boolean;
}

/**
 * Watches order keys while conditional sends look them up. The index shows only what is applied, so this covers what is
 * proposed meanwhile. It reads the records of a proposal only while a key of its topic is watched.
 */
export class KeyWatches {
  /** By topic and key hash. Keys with the same hash only make each other look up again. */
  readonly #byTopic = new Map<string, Map<number, Set<KeyWatch>>>();

  constructor(leadership: Leadership) {
    leadership.onProposed = (operation): void => {
      if (this.#byTopic.size > 0) this.#onProposed(operation);
    };
  }

  begin(topic: string, orderKey: string): KeyWatch {
    const watch = { topic, keyHash: hashOfKey(orderKey), touched: false };
    const byHash = this.#byTopic.get(topic) ?? new Map<number, Set<KeyWatch>>();
    this.#byTopic.set(topic, byHash.set(watch.keyHash, (byHash.get(watch.keyHash) ?? new Set<KeyWatch>()).add(watch)));
    return watch;
  }

  end(watch: KeyWatch): void {
    const byHash = this.#byTopic.get(watch.topic);
    const watches = byHash?.get(watch.keyHash);
    if (watches?.delete(watch) === true && watches.size === 0) byHash?.delete(watch.keyHash);
    if (byHash?.size === 0) this.#byTopic.delete(watch.topic);
  }

  #onProposed({ change, records }: Operation): void {
    if (change.$case === "adoptTopic") return this.#touchAll(change.value.copy?.topic?.name ?? "");
    if (change.$case === "createTopic") return this.#touchAll(change.value.name);
    if (change.$case === "deleteTopic") return this.#touchAll(change.value.topic);
    const { value } = change;
    const topic = typeof value === "object" && "topic" in value ? value.topic : undefined;
    const byHash = typeof topic === "string" ? this.#byTopic.get(topic) : undefined;
    if (byHash === undefined) return;
    const bytes = asBuffer(records);
    for (let at = 0; at < bytes.length; at = recordEnd(bytes, at))
      for (const watch of byHash.get(keyHashOf(bytes, at)) ?? []) watch.touched = true;
  }

  #touchAll(topic: string): void {
    for (const watches of this.#byTopic.get(topic)?.values() ?? []) for (const watch of watches) watch.touched = true;
  }
}
