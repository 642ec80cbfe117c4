/** The part of the broker's API through which one producer appends batches, once each and in order. */
import type { AnsweredChecks, Batch, Fence, OrdoError, ProduceResult, TransactionCheck } from "@ordomq/protocol";

export interface ProducerOptions {
  /** The session to resume, or empty to open a new one. */
  readonly sessionId: string;
  readonly group: string;
  readonly instance: string;
  /** The producer answers the transaction checks of its producer group. */
  readonly answersChecks: boolean;
  /**
   * The producer sends for clients that have no producer group. Their transactions get one producer group per topic.
   */
  readonly forwards: boolean;
}

export type AppendResult = Omit<ProduceResult, "requestId">;

/** The producer's side of a session. */
export interface ProducerListener {
  /** True while the producer is not reading what the leader sends it. */
  readonly congested: boolean;
  /** The leader asks a producer only about transactions that it has the right to decide. */
  mayPublish(topic: string): boolean;
  onCheck(check: TransactionCheck): void;
  /** The leader is making progress, though this producer's batches wait behind others. */
  onKeepalive(): void;
  /** The session's `mustWait` may have become false. */
  onCapacity(): void;
  /**
   * The session has closed. Batches with no result yet may or may not be stored. The error is null after `end`.
   * `disconnect` does not trigger this callback.
   */
  onClosed(error: OrdoError | null): void;
}

/** A method may throw an `OrdoError`. The caller must then disconnect, and may resume the session later. */
export interface ProducerSession {
  readonly sessionId: string;
  readonly maxBodyBytes: number;
  /** While this is true, the caller must stop appending. */
  readonly mustWait: boolean;
  /** Call it once the session is open, before each burst of other calls, and every second while answering checks. */
  heartbeat(): void;
  /** Calls `done` once the batch is committed or refused, or never if the session closes first. */
  append(batch: Omit<Batch, "requestId">, done: (result: AppendResult) => void): void;
  /** Keeps every earlier batch of the queue from being stored from now on. The result lists those that were stored. */
  fence(fence: Omit<Fence, "requestId">, done: (result: AppendResult) => void): void;
  /** Sets the transactions that a forwarding producer can be asked about. */
  answerChecksFor(checks: AnsweredChecks): void;
  /** The producer is done with this check, whether or not it has decided the transaction. */
  finishCheck(id: number): void;
  /** Ends the session for good, after the batches that it has appended. */
  end(): void;
  /** Leaves the session in place, so that it can be resumed by its id. */
  disconnect(): void;
}
