import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { RemoteClient } from "../client-table.js";

const MAX_REQUESTS = 50_000;

export interface SentRequest {
  readonly topic: string;
  /** The reference is weak, so that old requests do not keep the buffers of closed connections. */
  readonly sender: WeakRef<RemoteClient>;
  /** Called once the sender has taken a reply. */
  onReplied: (() => void) | null;
}

/**
 * The latest requests of request-reply that were sent to this node. They stay after their time is up and after their
 * first reply, because a responder expects a late or repeated reply to succeed.
 */
export class SentRequests {
  /** It is made with the first request, since it reserves its memory at once. */
  #requests: LRUCache<string, SentRequest> | null = null;

  /** Another connection that passes the request on does not take it over from its first sender. */
  add(clientId: string, correlationId: string, topic: string, sender: RemoteClient): SentRequest | null {
    if (sender.clientId !== "" && sender.clientId !== clientId) return null;
    const earlier = this.get(clientId, correlationId);
    if (earlier !== null) return earlier.client === sender ? earlier.request : null;
    const request = { topic, sender: new WeakRef(sender), onReplied: null };
    (this.#requests ??= new LRUCache({ max: MAX_REQUESTS })).set(keyOf(clientId, correlationId), request);
    return request;
  }

  /** Returns null unless the request's sender is still connected. */
  get(clientId: string, correlationId: string): { request: SentRequest; client: RemoteClient } | null {
    const request = this.#requests?.peek(keyOf(clientId, correlationId));
    const client = request?.sender.deref();
    if (request === undefined || client === undefined || client.connection.closed) return null;
    return client.clientId === "" || client.clientId === clientId ? { request, client } : null;
  }
}

/** The ids are a client's text of any length. */
function keyOf(clientId: string, correlationId: string): string {
  return hash("sha256", JSON.stringify([clientId, correlationId]), "base64");
}
