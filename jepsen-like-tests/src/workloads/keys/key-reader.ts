import type { Client, StoredMessage } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { valueOf } from "../bodies.js";
import type { WorkloadEnv } from "../features/workload-env.js";

type Read = Omit<EventOf<"keyRead">, "type" | "t" | "id">;

/** Reads one topic without a consumer group, and records what each read gave. */
export class KeyReader {
  readonly #env: WorkloadEnv;
  readonly #client: Client;
  readonly #topic: string;

  constructor(env: WorkloadEnv, client: Client, topic: string) {
    this.#env = env;
    this.#client = client;
    this.#topic = topic;
  }

  /** Like the other reads, this resolves with its messages, or with null if it failed. */
  readKey(key: string, after?: string): Promise<StoredMessage[] | null> {
    return this.#record(
      { by: "readKey", key, after },
      this.#client.readKey({ topic: this.#topic, orderKey: key, after }),
    );
  }

  lastMessage(key: string): Promise<StoredMessage[] | null> {
    const [client, topic] = [this.#client, this.#topic];
    async function* read(): AsyncIterable<StoredMessage> {
      const last = await client.lastMessage({ topic, orderKey: key });
      if (last !== null) yield last;
    }
    return this.#record({ by: "lastMessage", key }, read());
  }

  readTopic(): Promise<StoredMessage[] | null> {
    return this.#record(
      { by: "readTopic" },
      this.#client.readTopic({ topic: this.#topic, from: "first", follow: false }),
    );
  }

  /** Follows the topic from its first message until `signal` aborts. */
  followTopic(signal: AbortSignal, onMessage: (message: StoredMessage) => void): Promise<StoredMessage[] | null> {
    const messages = this.#client.readTopic({ topic: this.#topic, from: "first", signal });
    return this.#record({ by: "readTopic" }, messages, { signal, onMessage });
  }

  async #record(
    read: Read,
    source: AsyncIterable<StoredMessage>,
    follower?: { readonly signal: AbortSignal; readonly onMessage: (message: StoredMessage) => void },
  ): Promise<StoredMessage[] | null> {
    const { record } = this.#env;
    const id = this.#env.nextValue();
    const got: StoredMessage[] = [];
    let failed = false;
    record({ type: "keyRead", id, ...read });
    try {
      for await (const message of source) {
        got.push(message);
        follower?.onMessage(message);
      }
    } catch (error) {
      failed = true;
      if (follower?.signal.aborted !== true) this.#env.errorHandler(read.by)(error);
    }
    const messages = got.map((message) => ({ value: valueOf(message), position: message.position }));
    record({ type: "keyReadEnd", id, messages, complete: !failed && follower === undefined });
    return failed ? null : got;
  }
}
