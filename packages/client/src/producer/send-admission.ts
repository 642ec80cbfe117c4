import { checkName, invalid, OrdoError, quoted, toOrdoError } from "@ordomq/protocol";
import type { ClientContext } from "../client-context.js";
import type { Receipt } from "../receipt.js";
import { BlockedSends, type OrderKeyRef } from "./blocked-sends.js";
import { findOriginals } from "./dedup-lookup.js";
import type { KeyBlock, SendRef } from "./key-block.js";
import type { OrderKey, ResumeResult } from "./key-table.js";
import { isNonEmptyString, type OutgoingMessage } from "./outgoing-message.js";
import { sendError } from "./pending-sends.js";
import type { RecordAccumulator } from "./record-accumulator.js";
import { NO_DEDUP_KEYS, type Send, type SendRequest } from "./send.js";

/**
 * Decides, by the state of its order key, whether a new send enters the producer's buffer, waits in `BlockedSends`, or
 * is refused. A send that is refused here blocks its key, as any other failure does, and `resume` unblocks the key.
 */
export class SendAdmission {
  readonly blockedSends: BlockedSends;
  readonly #accumulator: RecordAccumulator;
  readonly #deadlineMs: number;
  #lastSerial = 0;

  constructor(context: ClientContext, accumulator: RecordAccumulator, deadlineMs: number) {
    this.#accumulator = accumulator;
    this.#deadlineMs = deadlineMs;
    this.blockedSends = new BlockedSends({
      clock: context.clock,
      timeSlicer: context.timeSlicer,
      findStored: (ref, dedupKeys): Promise<Map<string, Receipt>> => findOriginals(context, ref, dedupKeys, deadlineMs),
      freeBytes: (): number => accumulator.maxBufferedBytes - accumulator.pendingSends.bytes,
      blockOf: ({ topic, orderKey }): KeyBlock | null =>
        accumulator.findRouter(topic)?.keys.find(orderKey)?.block ?? null,
      accept: (request): void => this.#accept(request),
    });
  }

  get lastSerial(): number {
    return this.#lastSerial;
  }

  submit(request: SendRequest): void {
    const { topic, orderKey } = request;
    if (orderKey !== undefined && this.#mustWait({ topic, orderKey }))
      this.blockedSends.add({ topic, orderKey }, request);
    else this.#accept(request);
  }

  /** Blocks the order key of each message of a send that failed validation. Returns the error to reject it with. */
  onInvalid(messages: readonly OutgoingMessage[], dedupKeys: readonly string[], error: OrdoError): OrdoError {
    const failed = { serial: ++this.#lastSerial, dedupKeys };
    const [earlierRefusal] = messages.map((message) => this.#block(message, failed, error));
    return earlierRefusal ?? error;
  }

  /** Waits until every send of a blocked key is decided, and then unblocks the key. */
  async resume(topic: string, orderKey: string, isClosing: () => boolean): Promise<ResumeResult> {
    checkName("topic", topic);
    if (typeof orderKey !== "string") throw invalid(`an order key must be a string, not ${quoted(orderKey)}`);
    const keys = this.#accumulator.findRouter(topic)?.keys;
    const key = keys?.find(orderKey);
    const result = key?.block && key.resumeResult;
    if (keys?.strict === false)
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic} is not strictly ordered, so it has no blocked key to resume`,
      );
    if (!key || !result) return { stored: [], notStored: [], unknown: [] };
    const decided = (): boolean => key.resumeResult !== result || key.block === null || key.undecided.size === 0;
    key.resuming++;
    if (this.blockedSends.has({ topic, orderKey })) await this.blockedSends.refuseAll({ topic, orderKey });
    await this.#accumulator.pendingSends.changed.until(() => decided() || isClosing(), this.#deadlineMs);
    key.resuming--;
    if (!decided()) {
      if (isClosing()) throw new OrdoError("CLOSED", "the producer is closed");
      const problem = `order key ${quoted(orderKey)} cannot be resumed until the outcome of its sends is known`;
      throw new OrdoError("DEADLINE_EXCEEDED", `${problem}: ${key.undecided.first?.holder.problem ?? ""}`);
    }
    if (key.resumeResult === result) key.table.unblock(key);
    return result;
  }

  #accept(request: SendRequest): void {
    const { topic, orderKey, dedupKeys } = request;
    const serial = ++this.#lastSerial;
    let key: OrderKey<Send> | null = null;
    try {
      const router = this.#accumulator.routerOf(topic);
      const mayBeResend = orderKey !== undefined && router.keys.hasBlockedKey && !router.keys.find(orderKey)?.resuming;
      key = orderKey === undefined ? null : router.admit(orderKey, mayBeResend ? dedupKeys : NO_DEDUP_KEYS);
      this.#accumulator.append(router, request, serial, key);
    } catch (cause) {
      const error = toOrdoError(cause);
      if (key !== null) blockKey(key, { serial, dedupKeys }, error);
      request.reject(sendError(error, "refused", request.messageIds[0]));
    }
  }

  #mustWait(ref: OrderKeyRef): boolean {
    const router = this.#accumulator.findRouter(ref.topic);
    const key = router?.keys.hasBlockedKey === true ? router.keys.find(ref.orderKey) : undefined;
    // The route is needed even for a blocked key, since the block is cleared if the topic turns out not to be strict.
    if (key?.block) router?.ensureRoute();
    return this.blockedSends.has(ref) || (key?.block?.clearableByResend === true && key.resuming === 0);
  }

  /**
   * Blocks the message's order key. If the key was blocked already, or its topic takes no sends at all, returns that
   * error.
   */
  #block(message: OutgoingMessage | undefined, failed: SendRef, error: OrdoError): OrdoError | null {
    if (!isNonEmptyString(message?.orderKey)) return null;
    const ref = { topic: message.topic, orderKey: message.orderKey };
    if (this.#mustWait(ref)) this.blockedSends.onRefused(ref);
    try {
      blockKey(this.#accumulator.routerOf(ref.topic).admit(ref.orderKey), failed, error);
      return null;
    } catch (refusal) {
      return toOrdoError(refusal);
    }
  }
}

function blockKey(key: OrderKey<Send>, failed: SendRef, error: OrdoError): void {
  key.table.block(key, failed, error);
  key.table.deleteIfIdle(key);
}
