/**
 * Defines how a front end talks with the session of one push or pull consumer. The front end translates its wire
 * protocol into calls of `ConsumerSession`, and the calls of `ConsumerSessionListener` back into its wire protocol.
 */
import type {
  Ack,
  AckResult,
  Delivery,
  EmitResult,
  EmittingAck,
  Failure,
  Ordering,
  OrdoError,
  QueueAssigned,
  QueueAssignment,
  Topic,
} from "@ordomq/protocol";

/**
 * `heartbeat`, `acknowledge`, `emit`, `fail`, `release` and `leave` throw an `OrdoError` on bad input, or if they are called
 * before `onOpened` or after `leave`. The front end then ends its connection and calls `close`.
 */
export interface ConsumerSession {
  /** Renews the consumer's lease on its queues. Call this whenever the consumer is heard from. */
  heartbeat(): void;
  /** `onAcked` follows once the ack is committed. */
  acknowledge(ack: Ack): void;
  /** Acknowledges handler calls together with what they emitted. `onEmitted` follows, or else a fenced `onAcked`. */
  emit(ack: EmittingAck): void;
  /** `onFailed` follows once the retry or the dead letter is committed. */
  fail(failure: Failure): void;
  /** Gives up revoked queues whose handlers have ended and whose acks are committed. */
  release(assignments: readonly QueueAssignment[]): void;
  /** Gives up every queue. `onClosed` follows, without an error, once that is committed. */
  leave(): void;
  /** Goes on delivering after the listener has been congested. */
  resume(): void;
  /**
   * Calls `write` when the leader's scheduler has room for this client, which is usually at once. A front end writes its
   * frames in it, so that an event that concerns thousands of sessions does not hold up the leader.
   */
  scheduleWrite(write: () => void): void;
  /** The connection has ended. The consumer keeps its queues for the lease time. The listener is not called again. */
  close(): void;
}

/** No method is called before `openConsumer` has returned, or after `onClosed`. */
export interface ConsumerSessionListener {
  /**
   * Sessions with the same connection are one client to the leader's scheduler, and share that client's turns and memory.
   * A session without one is a client of its own.
   */
  readonly connection?: object | undefined;
  /** While this is true the session starts no reads. Call `resume` when it turns false. */
  readonly congested: boolean;
  /** Whether the consumer may emit to this topic. */
  mayPublish(topic: string): boolean;
  /** The consumer has joined. It keeps its queues for `leaseMs` after each heartbeat, and must keep this ordering. */
  onOpened(session: { readonly leaseMs: number; readonly ordering: Ordering }): void;
  onAssigned(assignment: QueueAssignment, state: QueueAssigned): void;
  /** The consumer should finish its handlers and release the queue. */
  onRevoked(assignment: QueueAssignment): void;
  onMessages(assignment: QueueAssignment, delivery: Delivery): void;
  /**
   * Follows one or more calls of `onMessages`. The listener writes those messages, and calls `onSent` once they have left
   * the process. Until then they count against the leader's memory budget. Without this method, they never count.
   */
  flush?(onSent: () => void): void;
  onAcked(assignment: QueueAssignment, result: AckResult): void;
  onEmitted(assignment: QueueAssignment, result: EmitResult): void;
  /** The leader has taken this message back, with the later ones of its ordering group. */
  onFailed(assignment: QueueAssignment, offset: number): void;
  /** An administrator or a POP receiver has finished with this message, so the consumer should drop it. */
  onWithdrawn(assignment: QueueAssignment, offset: number): void;
  /** The queue waits for an archive that cannot be read. This is called again from time to time while that lasts. */
  onUnreadable?(assignment: QueueAssignment, problem: string): void;
  /** Follows `onOpened`, and each change of the topic. */
  onTopicChanged(topic: Topic): void;
  /** The broker has ended the session. There is no error if the consumer asked to leave. */
  onClosed(error?: OrdoError): void;
}
