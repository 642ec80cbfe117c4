import { type FetchReply, type FetchRequest, OrdoError } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { StateEvent } from "../state/observer.js";

export class FetchService {
  readonly #leader: LeaderContext;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  fetch(_request: Omit<FetchRequest, "header">): Promise<FetchReply> {
    throw new OrdoError("UNSUPPORTED_VERSION", `${this.#leader.context.config.brokerName} cannot fetch`);
  }

  onEvent(_event: StateEvent): void {}
}
