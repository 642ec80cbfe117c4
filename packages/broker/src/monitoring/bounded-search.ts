import { OrdoError } from "@ordomq/protocol";
import { Condition } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";

/** How long a scrape waits for the index. */
export const SEARCH_MS = 500;

/**
 * Runs index searches for metrics, one at a time. A hung disk then blocks one search and not one for every scrape.
 */
export class BoundedSearch {
  #searching = false;

  /**
   * Resolves when the search ends, or after `SEARCH_MS`. If an earlier search is still running, this resolves at once
   * without calling `search`.
   */
  async run({ clock, log }: NodeContext, search: () => Promise<void>): Promise<void> {
    if (this.#searching) return;
    this.#searching = true;
    const searchEnded = new Condition(clock);
    void search()
      // An OrdoError is expected: the reader has handled any corruption, and expired or deleted data is just omitted.
      .catch((error: unknown) => error instanceof OrdoError || log.warn({ err: error }, "cannot search for a metric"))
      .finally(() => {
        this.#searching = false;
        searchEnded.notifyAll();
      });
    await searchEnded.until(() => !this.#searching, SEARCH_MS);
  }
}
