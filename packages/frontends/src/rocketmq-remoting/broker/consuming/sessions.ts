/** What this node remembers of each consumer's connection. None of it is needed after the connection has ended. */
import { type ClientRef, OrdoError } from "@ordomq/protocol";
import type { Connection } from "@ordomq/rocketmq";
import type { Call } from "../../handler.js";
import type { RemoteClient } from "../client-table.js";
import type { RemotingContext } from "../context.js";
import { type GroupQueue, keyOf } from "./names.js";

const MAX = { groups: 1000, placedQueues: 20_000 } as const;

export function refOf({ random }: RemotingContext, client: RemoteClient): ClientRef {
  return { clientId: client.clientId, connectionId: (client.connectionId ??= random.id()) };
}

export class Session {
  readonly client: RemoteClient;
  /** The client id under which the connection's heartbeats have joined each consumer group. */
  readonly joined: Map<string, string> = new Map();
  /** The heartbeats that have yet to be answered. */
  heartbeats = 0;
  /** The consumer groups of whose changed members the client is told once they have been. */
  readonly untold: Set<string> = new Set();
  /** The consumer groups of whose changes the client is told. A client that has reconnected pulls before it joins. */
  readonly #followed = new Set<string>();
  readonly #placedQueues = new Set<string>();

  constructor(client: RemoteClient) {
    this.client = client;
  }

  get followed(): ReadonlySet<string> {
    return this.#followed;
  }

  follow(group: string): void {
    if (this.#followed.size >= MAX.groups && !this.#followed.has(group))
      throw new OrdoError("LIMIT_EXCEEDED", `a connection serves at most ${MAX.groups} consumer groups`);
    this.#followed.add(group);
  }

  unfollow(group: string): void {
    this.#followed.delete(group);
  }

  /** Whether the client is known to have learnt its consumer group's offset in the queue. */
  isPlaced(queue: GroupQueue): boolean {
    return this.#placedQueues.has(keyOf(queue));
  }

  setPlaced(queue: GroupQueue, placed: boolean): void {
    if (this.#placedQueues.size >= MAX.placedQueues) this.#placedQueues.clear();
    if (placed) this.#placedQueues.add(keyOf(queue));
    else this.#placedQueues.delete(keyOf(queue));
  }
}

export class Sessions {
  readonly #context: RemotingContext;
  readonly #onClose: (session: Session) => void;
  readonly #sessions = new Map<Connection, Session>();

  constructor(context: RemotingContext, onClose: (session: Session) => void) {
    this.#context = context;
    this.#onClose = onClose;
  }

  get all(): Session[] {
    return [...this.#sessions.values()];
  }

  /** Call it before the handler's first `await`, while the connection is certain to be open. */
  of(call: Call): Session {
    const { connection } = call;
    const client = this.#context.clients.of(call);
    const known = this.#sessions.get(connection);
    if (known !== undefined) return known;
    const session = new Session(client);
    this.#sessions.set(connection, session);
    connection.onClose(() => {
      this.#sessions.delete(connection);
      this.#onClose(session);
    });
    return session;
  }
}
