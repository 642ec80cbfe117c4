/** Sends the acks of one assignment that carry emitted messages, and acts on the leader's answers. */
import {
  type EmitResult,
  type EmittingAck,
  OrdoError,
  type QueueAssignment,
  type Refusal,
  toErrorCode,
} from "@ordomq/protocol";
import type { EmitChecker } from "./emit-checker.js";
import type { InFlightMessage } from "./in-flight-message.js";
import type { PendingAcks } from "./pending-acks.js";
import { type PendingCall, PendingEmits } from "./pending-emits.js";

/** What the acks need of their process queue. */
export interface EmittingQueue {
  readonly checker: EmitChecker;
  readonly pendingAcks: PendingAcks;
  /** Counts a failed attempt at a message that the application has already given back. */
  fail(inFlight: InFlightMessage, reason: string, delayMs: number | undefined): void;
  onProgress(): void;
  onBytes(change: number): void;
}

/**
 * The acks with emitted messages of one assignment. When the leader refuses a call, its messages fail. The later calls
 * of their ordering groups are then dropped with what they emitted, and their messages are delivered again.
 */
export class EmittingAcks {
  readonly pending: PendingEmits<InFlightMessage>;
  readonly #queue: EmittingQueue;

  constructor(queue: EmittingQueue) {
    this.#queue = queue;
    this.pending = new PendingEmits((change) => queue.onBytes(change));
    queue.pendingAcks.emits = this.pending;
  }

  /** The ack to send now, if any. Plain acks that were made before its calls must be committed first. */
  take(assignment: QueueAssignment): EmittingAck | null {
    const { checker, pendingAcks } = this.#queue;
    while (this.pending.maySend && !pendingAcks.hasPlainAcks) {
      if (checker.leaderTakesEmits) return this.pending.takeAck(assignment);
      this.#refuseFirst(checker.unsupported);
    }
    return null;
  }

  onResult({ accepted, deadLettered, refusal, topic }: EmitResult): void {
    const calls = this.pending.onAnswered(accepted, refusal !== undefined);
    for (const call of deadLettered.flatMap((position) => calls[position] ?? [])) {
      if (call.emitted === null) continue;
      const error = new OrdoError(
        "ALREADY_DECIDED",
        "the message was moved to the dead letters before its ack arrived",
      );
      for (const inFlight of call.messages) inFlight.refusal = error;
    }
    if (refusal !== undefined) this.#onRefusal(refusal, topic);
    this.#queue.onProgress();
  }

  #onRefusal({ code, message }: Refusal, topic: string): void {
    const call = this.pending.first;
    this.#queue.checker.forget(topic);
    if (code === "TOPIC_NOT_FOUND" && call !== undefined && call.ensuredTopics?.includes(topic) !== true)
      void this.#ensureTopic(call, topic);
    else this.#refuseFirst(new OrdoError(toErrorCode(code), message));
  }

  async #ensureTopic(call: PendingCall<InFlightMessage>, topic: string): Promise<void> {
    this.pending.paused = true;
    const outcome = await this.#queue.checker.ensureTopic(topic);
    this.pending.paused = false;
    if (this.pending.first !== call) return;
    if (outcome === true) (call.ensuredTopics ??= []).push(topic);
    else if (outcome !== null) this.#refuseFirst(outcome);
    this.#queue.onProgress();
  }

  #refuseFirst(cause: OrdoError): void {
    const { pendingAcks } = this.#queue;
    const { first } = this.pending;
    if (first === undefined) return;
    if (first.emitted === null) {
      this.pending.remove((call) => call === first);
      for (const { offset } of first.messages) pendingAcks.acknowledge(offset);
      return;
    }
    const overtaken = new OrdoError("LEASE_EXPIRED", `an earlier message failed: ${cause.message}`);
    const isBehind = ({ offset, orderingGroup }: InFlightMessage): boolean =>
      pendingAcks.isBehindFailure(offset, orderingGroup.id);
    this.pending.remove((call) => {
      if (call !== first && !call.messages.some(isBehind)) return false;
      const error = call === first ? cause : overtaken;
      for (const inFlight of call.messages) inFlight.refusal = error;
      // The leader takes back what follows a failure by itself. Any other message comes again only if it fails too.
      for (const inFlight of call.messages.toSorted((a, b) => a.offset - b.offset))
        if (!isBehind(inFlight)) this.#queue.fail(inFlight, error.message, call.retryDelayMs);
      return true;
    });
    first.onRefused?.(first.messages, cause);
  }
}
